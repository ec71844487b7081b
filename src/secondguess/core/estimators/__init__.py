"""What any estimator may have around it or in it: a preparer, members, weights and a profile."""
