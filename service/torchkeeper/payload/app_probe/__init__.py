"""The app check's code for the watched Python: it reads the app's files, and imports only third-party packages."""
