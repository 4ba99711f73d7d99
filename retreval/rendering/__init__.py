"""Results and comparisons as tables, in every output format."""
