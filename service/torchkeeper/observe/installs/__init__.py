"""Who installed what: notes of installers at work, and what they mean."""
