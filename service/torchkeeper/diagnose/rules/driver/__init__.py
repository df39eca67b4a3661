"""The rules under "Build and driver" in docs/findings.md."""
