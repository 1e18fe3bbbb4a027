"""What an input leaves unsaid: its layout, which column is which, and its kind."""
