"""One product on several devices."""
