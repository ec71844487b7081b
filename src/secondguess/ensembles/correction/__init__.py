"""Correcting a fitted model from labelled rows that it has not seen."""
