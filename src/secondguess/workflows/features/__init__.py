"""Features from related tables: choosing them in training, and giving them for rows or as SQL."""
