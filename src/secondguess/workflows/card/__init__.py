"""The model card: the page that ``train`` and ``explain`` write about a model."""
