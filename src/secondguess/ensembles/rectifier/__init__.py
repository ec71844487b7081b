"""The assorter-rectifier ensemble."""
