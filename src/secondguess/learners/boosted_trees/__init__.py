"""Gradient-boosted trees, grown by LightGBM, with target statistics for crossed columns."""
