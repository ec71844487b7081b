"""Clustering rows on a self-organising map."""
