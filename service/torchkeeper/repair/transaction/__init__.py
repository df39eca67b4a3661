"""Swaps staged files in by renames, with a journal, so that a change is made wholly or not at all."""
