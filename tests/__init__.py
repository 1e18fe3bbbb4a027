"""A package, so that a `tests` that some library installs cannot stand in for it."""
