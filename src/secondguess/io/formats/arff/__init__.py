"""ARFF, the one format that is parsed here."""
