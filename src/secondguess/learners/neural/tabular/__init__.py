"""The network of the pool: learned embeddings and column gains, in NumPy alone."""
