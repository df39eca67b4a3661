"""The rules under "Install and settings" in docs/findings.md."""
