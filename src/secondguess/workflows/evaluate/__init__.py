"""Scoring a model on labelled rows."""
