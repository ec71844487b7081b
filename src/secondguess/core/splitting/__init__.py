"""Holding rows out: folds, samples, copies and cross-fitting."""
