"""Reading text: its words, n-grams and embeddings, and linear scores of those."""
