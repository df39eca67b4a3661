"""Pure functions from facts to a finding, a pass or unknown. One rule a file."""
