"""The use cases. Only here are the three stages (observe, diagnose, repair) and the store joined."""
