"""Reading delimited text, below the formats that use it."""
