"""What all models share: base classes, the objective, folds, cross-fitting and metrics."""
