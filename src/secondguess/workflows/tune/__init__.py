"""Searching for a model's best options."""
