"""One worker's part in a training: the loss, the optimizer and their files. No Ray."""
