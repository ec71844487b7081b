"""Fitting a model, and estimating its score on new rows."""
