"""Pure functions from facts to a finding, a pass or unknown. Each folder is a section of docs/findings.md."""
