"""The random forest, a file a stage."""
