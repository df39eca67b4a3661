"""The user's app: its folders, its nodes and the packages that it can import."""
