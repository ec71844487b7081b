"""Model files and their upgrades."""
