"""Runs and qrels: files with one line a (query, item) pair."""
