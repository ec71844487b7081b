"""A function for each command. It parses flags, calls one function and prints."""
