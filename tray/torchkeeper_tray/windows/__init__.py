"""The icon and dialogs of Windows."""
