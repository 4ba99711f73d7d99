"""From the bytes of a binary file to arrays, within limits, and without running its code."""
