"""Watching a model on new rows that have no labels."""
