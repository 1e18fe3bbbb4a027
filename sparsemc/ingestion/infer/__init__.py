"""Working out which column of a table is which. `rule` has the steps in order."""
