"""The estimators' base classes, and the wrappers and members that any of them may have."""
