"""Turns the text that people paste in forums and bug reports into facts."""
