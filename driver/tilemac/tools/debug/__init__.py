"""`tilemac debug`: `session` decides where to stop, and `shell` takes commands while stopped."""
