"""Operators and block Lanczos."""
