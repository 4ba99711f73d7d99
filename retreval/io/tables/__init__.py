"""Matrices and labels in CSV, TSV and plain text."""
