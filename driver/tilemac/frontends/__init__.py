"""Models from other frameworks. An importer makes a `Plan` of one, and a `Network` runs that."""
