"""Fitting models on folds: the problem, its trials, and the store of their results."""
