"""The experiment of the paper that proposed the assorter-rectifier method."""
