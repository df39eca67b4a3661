"""All that differs between Windows and Linux."""
