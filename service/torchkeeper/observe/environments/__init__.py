"""Finding environments, their layout and launch settings, and who is using them."""
