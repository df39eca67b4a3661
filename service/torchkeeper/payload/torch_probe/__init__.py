"""Runs torch, and times it."""
