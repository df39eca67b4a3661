"""Scratch environments, small wheels and simulated hardware for the tests."""
