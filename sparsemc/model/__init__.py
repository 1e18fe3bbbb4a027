"""A fitted model's data, and how it is stored."""
