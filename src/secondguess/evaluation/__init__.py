"""Trials, the store, intervals and significance tests."""
