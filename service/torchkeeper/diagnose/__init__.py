"""Stage 2: from Facts to Findings with their offers. It is pure: no file, process or store."""
