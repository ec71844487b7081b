"""Neural networks: one small core, and the estimators built on it.

The core is ``layers``, ``cells``, ``losses`` and ``training``. It computes in the type of the
arrays it is given: float32 in use, and float64 when gradients are checked.
"""
