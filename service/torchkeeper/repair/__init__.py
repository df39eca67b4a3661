"""Stage 3: the only code that writes to the user's files."""
