"""Learning from the rows' and the columns' features."""
