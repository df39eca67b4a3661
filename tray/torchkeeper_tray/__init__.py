"""The tray icon and notifications: a thin client of the service."""
