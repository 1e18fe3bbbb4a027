"""Compiled loops over plain arrays. Nothing here is bounds-checked: callers validate."""
