"""The cards, their driver and their load."""
