"""Chooses, fetches and unpacks wheels."""
