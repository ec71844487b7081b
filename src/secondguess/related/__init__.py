"""Features from other tables: declaring links, reading the tables, SQL, and the search."""
