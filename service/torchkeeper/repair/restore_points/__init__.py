"""Saves the states that worked, and plans going back to one.

A point is a list of components with packages, and the code that `repair.code` has saved. `saving` writes one,
`saved_points` lists and marks them, and `pruning` deletes them.

To go back, `choosing` picks a point, `comparison` says how it differs, a scope or `culprits` selects packages
and code, `restoring` plans and stages the packages, and a `way_back` joins them with the code.
"""
