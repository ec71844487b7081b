"""Correcting a model from new labels."""
