"""Scores on labelled rows, with their intervals, lift and subgroups."""
