"""Pictures. A module's ``..._picture`` function gives a ``Picture`` of plain arrays.

These modules import Matplotlib only while they draw, so that text output never waits for it.
"""
