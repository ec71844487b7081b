"""Where a model is wrong, and what can be done about it."""
