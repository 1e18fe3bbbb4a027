"""The blocked matrix, row-side state, and the pass."""
