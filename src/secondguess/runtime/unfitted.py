"""The error for a model that is not fitted. It stands apart, as scikit-learn is slow to import."""

from sklearn.exceptions import NotFittedError

from secondguess.runtime.errors import OptionError


class UnfittedError(OptionError, NotFittedError):
    """Programs may catch it as either."""


def unfitted(model: object) -> UnfittedError:
    name = type(model).__name__
    return UnfittedError(f"The {name} is not a fitted classifier or regressor. Fit it first.")
