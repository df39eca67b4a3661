"""Planners that say what a fix changes, and the one executor that writes to an environment."""
