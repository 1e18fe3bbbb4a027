"""A nightly home: its ledger, what is new, the gate, and undoing."""
