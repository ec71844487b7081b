"""Noticing groups and time order that the user did not declare, and that flatter a score."""
