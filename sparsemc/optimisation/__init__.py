"""Solvers that see their data only as linear measurements of a low-rank matrix."""
