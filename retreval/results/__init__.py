"""What an evaluation or a comparison found, and how it is shown."""
