"""What all methods share: the driver, the plan, checkpoints, preprocessing, biases and the search."""
