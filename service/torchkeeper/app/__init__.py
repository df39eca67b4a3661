"""What `torchkeeper.api` does: checks in `_check`, changes in `_change`, and what the two share."""
