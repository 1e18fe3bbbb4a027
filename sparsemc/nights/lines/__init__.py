"""A home's lines as sets: numbering them, reading any set, finding the same ones, and storing fewer."""
