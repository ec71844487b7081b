"""Gradient-boosted trees, grown by LightGBM, with target encoding of crossed columns."""
