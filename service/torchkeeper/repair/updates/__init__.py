"""Updates the app and its git nodes, as far as nothing breaks. `repair/fixes/update.py` joins these.

remotes      fetches what a clone's channel has, and leaves the clone as it is
newer_code   the files that each update would move, or why it cannot be made
trials       the app check with some of the updates, and with the packages that those need
choosing     which of them to hold back
preview      all that in words
"""
