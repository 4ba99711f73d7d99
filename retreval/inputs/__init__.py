"""From what the caller passed to scores, relevance and ignored pairs that line up."""
