"""The decorator for a network's public ``fit`` methods."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from secondguess.runtime.parallel import single_threaded_blas
from secondguess.runtime.progress import showing_epochs

Method = TypeVar("Method", bound=Callable[..., Any])


def public_fit(fit: Method) -> Method:
    """Show progress, and leave the estimator as it was if training diverges or is interrupted."""

    @wraps(fit)
    def guarded(self: Any, *arguments: Any, **named: Any) -> Any:
        before = dict(vars(self))
        try:
            with single_threaded_blas(), showing_epochs():
                return fit(self, *arguments, **named)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, guarded)
