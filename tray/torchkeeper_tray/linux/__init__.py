"""The icon and dialogs of a Linux desktop, over D-Bus."""
