"""Presentation: terminal text, JSON, HTML and Markdown."""
