"""Saves the states that worked, and plans going back to one."""
