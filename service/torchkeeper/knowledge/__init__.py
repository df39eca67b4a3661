"""Tables about torch releases, drivers, cards and variables."""
