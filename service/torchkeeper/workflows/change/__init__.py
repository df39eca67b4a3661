"""A change: `planning` stages it and touches nothing; `applying` swaps, verifies, and keeps or rolls back."""
