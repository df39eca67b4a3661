"""Facts read from files and hardware, without importing torch."""
