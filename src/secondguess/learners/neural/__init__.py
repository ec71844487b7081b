"""Neural networks: one small core, and the estimators built on it.

The core is ``activations``, ``layers``, ``cells``, ``losses``, ``optimizers`` and ``training``. It
computes in the type of the arrays it is given: float32 in use, float64 when gradients are checked.
"""
