"""The rules under "AMD" in docs/findings.md."""
