"""A model's predictions for new rows."""
