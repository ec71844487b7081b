"""Exact Shapley values, for the learners whose form allows them."""
