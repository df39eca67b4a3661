"""One file for each rule, in the folder of its section in docs/findings.md."""
