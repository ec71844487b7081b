"""The random forest, with a file for each stage."""
