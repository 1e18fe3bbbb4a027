"""Losses, and the solvers that minimise them. They know nothing of models."""
