"""The fitted model that all methods return."""
