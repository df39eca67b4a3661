"""The rules under "Libraries" in docs/findings.md."""
