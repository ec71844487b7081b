"""Checks on the rows that a fitted model is given, against those of its training."""
