"""The code of the app and its nodes: where it is, which files are code, and which version it has."""
