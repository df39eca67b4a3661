"""What installing means on Windows."""
