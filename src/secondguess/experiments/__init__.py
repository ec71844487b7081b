"""Experiments on models. They return data, which `report` renders."""
