"""Effects: each column's share in a row's output, as Shapley values against a background."""
