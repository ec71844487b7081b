"""Serving a model over HTTP."""

import threading
from collections.abc import Collection
from contextlib import AbstractContextManager, ExitStack, closing
from functools import partial
from typing import Any

from secondguess.io.datasets import Names
from secondguess.io.outputs import FilePath, check_output
from secondguess.runtime.errors import OptionError, filtering_notices, notice
from secondguess.runtime.options import FLAG, Rule, number, whole
from secondguess.workflows.explain.explainer import SAMPLES, reference_input
from secondguess.workflows.explain.reasons import ReasonGroups, ReasonOptions
from secondguess.workflows.options import fitted_model
from secondguess.workflows.serve.limits import THREAD_NAME, Limits
from secondguess.workflows.serve.log import Log
from secondguess.workflows.serve.predictor import Predictor
from secondguess.workflows.serve.reloading import LiveModel, check_same_target

_HOST = Rule("an address such as '0.0.0.0'", lambda value: isinstance(value, str) and bool(value))


def serve(
    model: Any,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    behind_proxy: bool = False,
    log: FilePath | None = None,
    shadow: Any = None,
    allow_absent: bool = False,
    max_megabytes: float = 10,
    max_rows: int = 10_000,
    reason_groups: ReasonGroups = None,
    not_reasons: Names = None,
    reference: Any = None,
    samples: int | None = None,
    n_jobs: int | None = 1,
    trusted: Collection[str] = (),
) -> None:
    """Predict rows of JSON at ``POST /predict``, as ``predict`` would, until SIGTERM or Ctrl-C.

    Parameters
    ----------
    model : fitted model or path
        When the file is replaced, the new model takes over, unless it is bad.
    host : str
        The address to listen on. By default, only this machine can connect. Any other address needs
        a secret in the environment variable ``SECONDGUESS_TOKEN``, which clients send as
        ``Authorization: Bearer SECRET``.
    port : int
        With 0, any that is free.
    behind_proxy : bool
        A proxy decides who gets in, so no token is required, and a request may name any host.
    log : path, optional
        Add each row and its prediction to this file of JSON Lines, which ``monitor`` reads.
    shadow : fitted model or path, optional
        A challenger that predicts the same rows, into the ``log`` alone.
    allow_absent : bool
        Take a key that a row lacks as a missing value, unless it seems misspelled.
    max_megabytes, max_rows : number
        The most that one request may hold.
    reason_groups, not_reasons, reference, samples
        As for ``predict``.
    n_jobs : int, optional
        The threads for one request. More than one slow down single rows.
    trusted : list of str
        As for ``load``, if ``model`` is a path.
    """
    _HOST.check("host", host)
    whole(0, 65_535).check("port", port)
    FLAG.check("behind_proxy", behind_proxy)
    FLAG.check("allow_absent", allow_absent)
    number(above=0).check("max_megabytes", max_megabytes)
    whole(1).check("max_rows", max_rows)
    SAMPLES.check("samples", samples)
    wording = ReasonOptions(reason_groups, not_reasons)
    if log is not None:
        check_output("--log", log, model, shadow, reference)
    elif shadow is not None:
        raise OptionError("A shadow's predictions go only to the log, so --shadow needs --log.")
    try:
        from secondguess.workflows.serve.access import Access
        from secondguess.workflows.serve.app import Service
        from secondguess.workflows.serve.server import listen, run_until_stopped, surviving_hangups
    except ImportError:
        raise OptionError(
            "Serving needs FastAPI and prometheus-client: pip install 'secondguess[serve]'."
        ) from None

    limits = Limits(round(max_megabytes * 1e6), max_rows)
    with ExitStack() as stack:
        listener = stack.enter_context(listen(host, port))
        access = Access(host, listener.getsockname()[0], behind_proxy)
        stack.enter_context(surviving_hangups())
        given = reference_input(reference, {})

        def prepare(role: str, source: Any) -> Predictor:
            fitted = fitted_model(source, n_jobs, trusted=trusted)
            # A shadow gives no reasons, and may have other columns.
            own = wording if role == "model" else None
            return Predictor(fitted, given, samples, allow_absent, own)

        sources = {"model": model} | ({} if shadow is None else {"shadow": shadow})
        models = [
            stack.enter_context(closing(LiveModel(role, source, partial(prepare, role))))
            for role, source in sources.items()
        ]
        if shadow is not None:
            in_use, challenger = (x.current.predictor.model for x in models)
            check_same_target(challenger, in_use, "The shadow")
        opened = None if log is None else stack.enter_context(closing(Log(log)))
        notice("Warming up.")
        stack.enter_context(_without_notices(THREAD_NAME))
        with _without_notices(threading.current_thread().name):
            for each in models:
                each.start()
        service = stack.enter_context(closing(Service(models, opened, limits, access)))
        run_until_stopped(service, listener)


def _without_notices(thread: str) -> AbstractContextManager[None]:
    """Those about clients' rows would go on without end. ``monitor`` sums them up."""
    return filtering_notices(lambda record: not str(record.threadName).startswith(thread))
