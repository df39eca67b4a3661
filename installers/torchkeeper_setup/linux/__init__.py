"""What installing means on Linux."""
