"""What good means: metrics, losses, costs, thresholds and the objective."""
