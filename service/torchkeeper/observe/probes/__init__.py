"""Runs a script in the watched interpreter and reads its answers."""
