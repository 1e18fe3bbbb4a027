"""A home, and its nights. `night.run_night` has the steps in order."""
