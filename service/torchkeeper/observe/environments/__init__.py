"""Finding environments, their layout, and who is using them."""
