"""A model's features from related tables, as a table or as SQL."""
