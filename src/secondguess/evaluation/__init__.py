"""Judging models: experiments, scores, significance tests, and checks on the rows."""
