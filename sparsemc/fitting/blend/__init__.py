"""The ranking blend: its parts, each in one file, and the learning of their weights."""
