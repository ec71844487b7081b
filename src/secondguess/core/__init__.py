"""What all classifiers share: the base class, members, folds, cross-fitting and metrics."""
