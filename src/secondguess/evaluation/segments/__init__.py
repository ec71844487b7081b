"""The search for segments: short rules for the rows where errors gather."""
