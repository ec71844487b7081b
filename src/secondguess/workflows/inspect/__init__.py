"""Summarising a table before training."""
