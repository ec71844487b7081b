"""Reading and writing files, whole or in batches."""
