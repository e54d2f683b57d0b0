"""A whole study from one file: synthesize, train, select, sweep, report."""
