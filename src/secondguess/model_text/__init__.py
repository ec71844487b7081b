"""Model text: names, parsing and spelling."""
