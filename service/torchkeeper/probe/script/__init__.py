"""Code that runs in the watched interpreter: Python 3.8+, torch 1.12+, and nothing of ours."""
