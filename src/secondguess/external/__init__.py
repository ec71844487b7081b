"""What was made elsewhere, as one of our models: estimators, boosters and given predictions."""
