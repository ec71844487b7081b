"""What held-out rows promise of new ones: sets, intervals and abstention."""
