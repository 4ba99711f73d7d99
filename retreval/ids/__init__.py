"""Inputs that name their queries and items, and how two of them are matched."""
