"""Effects: each column's share in a row's output, as a Shapley value."""
