"""Saves the states that worked, and plans going back to one.

A point is a list of components. `saving` writes one, `saved_points` lists and marks them, and `pruning` deletes them.
To go back, `choosing` picks a point, `comparison` says how it differs, a scope or `culprits` selects packages, and
`restoring` plans and stages them.
"""
