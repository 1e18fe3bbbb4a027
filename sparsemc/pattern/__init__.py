"""What the sampling pattern alone says."""
