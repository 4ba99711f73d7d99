"""Intervals and tests on per-query values, by query or by group."""
