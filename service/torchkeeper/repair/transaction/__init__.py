"""Swaps staged files in by renames, with a journal, so that a change is made wholly or not at all.

executor     opens, applies, commits and undoes a change; start here
moves        works out what has to be renamed
roots        the folders that a change works in: the prefix, and the app's
journal      the record of a change, with the `signatures` of its files
swapping     the renames, forward and back, under the `exclusion` of apps and installers
recovery     rolls back what was not committed, around any `overtaking` by someone else
backups      all deleting, once `untracked` files have been set aside
undo_costs   what an undo would break
"""
