"""torchkeeper's guard, which is copied into an environment. It runs inside pip, and needs only the standard library."""
