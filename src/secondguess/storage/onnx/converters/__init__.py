"""A module for each family of models. Each mirrors its models' own prediction code."""
