"""Says, by kind, why each error in a pasted text happened. These are under "Pasted errors" in docs/findings.md."""
