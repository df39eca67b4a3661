"""Rules about the app check: the app, its nodes, and its requirements."""
