"""One worker's part in training an adapter: the loss, the optimizer and their files. No Ray."""
