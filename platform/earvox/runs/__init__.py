"""A job's output folder, and what lets a stopped job go on."""
