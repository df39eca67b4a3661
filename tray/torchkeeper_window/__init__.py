"""The window: a local web page, and one more client of the service."""
