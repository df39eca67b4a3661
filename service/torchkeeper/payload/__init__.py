"""Code that runs in the watched Python (3.8+, torch 1.12+). It imports nothing else of ours."""
