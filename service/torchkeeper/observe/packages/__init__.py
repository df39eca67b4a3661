"""What is installed: torch's files, other packages, damage and conflicts."""
