"""The rule for which lines a home holds. Start at `rule.py`. Nothing here writes to the home."""
