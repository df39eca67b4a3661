"""The rules under "Speed and results" in docs/findings.md."""
