"""Reading and writing the tables of databases."""
