"""A check: gather the facts, judge them once, attach the offers, record the result. Start at `pipeline`."""
