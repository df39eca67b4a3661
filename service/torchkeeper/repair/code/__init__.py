"""Saves the code of the app and its nodes, and plans taking it back or switching a node.

saving       copies the code into the `store`, for a restore point
comparison   how the present code differs from earlier code; start here for going back
checkouts    the files that give one part other code: for `clones`, with their `git_state`, or for what was `unpacked`
app_data     the database and the updater's marker, which go back with the app
switching    turns a node off or on, as its app does
restoring    the plan for several parts: in words, as `mirrors` for a trial, and staged as `file_changes`
"""
