"""What `retreval ordinal` does with its tables."""
