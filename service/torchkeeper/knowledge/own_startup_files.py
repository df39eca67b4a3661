"""The start-up files that torchkeeper can put into an environment's site-packages."""

HOOK_NAME = "zz-torchkeeper.pth"  # sorted last, so that it sees what other start-up files have set
GUARD_NAME = "zz-torchkeeper-guard.pth"
OWN_STARTUP_FILES = (HOOK_NAME, GUARD_NAME)
