"""Statistics, baselines and trials of one setting against another."""
