"""The variables and flags that the app is started with."""
