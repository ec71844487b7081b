"""Single classifiers. Encoding and checks are left to their base class."""
