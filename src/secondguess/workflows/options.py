"""Options that mean the same in several workflows, and what they say of the kind of target."""

import copy
import os
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, Generic, TypeVar

from sklearn.base import clone

from secondguess.core.estimators.exposure import EXPOSURE
from secondguess.core.estimators.members import set_threads
from secondguess.core.model import TableModel
from secondguess.core.scoring.losses import LOSS
from secondguess.core.scoring.objective import Objective
from secondguess.external.fitted import own_model
from secondguess.external.given import Given
from secondguess.io.databases.addresses import find_database
from secondguess.io.databases.writing import check_database_output
from secondguess.io.datasets import Names, ReadOptions, as_names, is_file
from secondguess.io.outputs import FilePath, check_output, is_named_as_table
from secondguess.io.served import is_log
from secondguess.io.writing import table_suffix
from secondguess.runtime.dask_cluster import on_cluster
from secondguess.runtime.errors import DataError, OptionError
from secondguess.runtime.options import FLAG, NONE, SHARED_RULES, whole
from secondguess.storage.files import load
from secondguess.table.estimator import fitted_parts
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.schema import LabelIndex
from secondguess.table.split_keys import is_among
from secondguess.table.text.embeddings import Embed, find_encoder

Models = TypeVar("Models")


def stated_kind(y: Any, reading: ReadOptions) -> bool | None:
    """True if ``numeric`` names the target's column, False if ``nominal`` does, or else None."""
    name = getattr(y, "name", None)
    for names, is_numeric in [(reading.get("nominal"), False), (reading.get("numeric"), True)]:
        if name is not None and LabelIndex(list(map(str, as_names(names)))).find(str(name)) >= 0:
            return is_numeric
    return None


def _wants_number(loss: Any, exposure: Any) -> bool:
    (LOSS | NONE).check("loss", loss)
    (EXPOSURE | NONE).check("exposure", exposure)
    return loss is not None or exposure is not None


class ModelsByKind(Generic[Models]):
    """The user's models for each kind of target that they can serve, as ``forest`` can both.

    ``build`` takes whether the target is a number, or None to go by the models themselves.
    ``class_options`` are the values of options such as ``costs``.
    """

    def __init__(
        self,
        build: Callable[[bool | None], Models],
        reading: ReadOptions,
        loss: Any,
        exposure: Any,
        class_options: Iterable[Any],
    ) -> None:
        self._build, self._reading = build, reading
        self._wants_classes = any(option is not None for option in class_options)
        self.built: dict[bool, Models] = (
            {True: build(True)} if _wants_number(loss, exposure) else {}
        )
        for is_numeric in () if self.built else (False, True):
            with suppress(OptionError):
                self.built[is_numeric] = build(is_numeric)
        if not self.built:
            build(None)  # Its error is the one to show, unless each model is right in itself.
            raise OptionError(
                "Some of the models are for classes and some for numbers. Give those of one kind."
            )

    def stated(self, y: Any) -> bool | None:
        """Whether the target is a number, or None if its values must decide."""
        stated = stated_kind(y, self._reading)
        if stated is False and False not in self.built:
            raise OptionError(
                f"--nominal makes classes of {y.name!r}, but the model or --loss is for a number. "
                "Leave out one or the other."
            )
        if len(self.built) == 1:
            return True in self.built
        return None if stated and self._wants_classes else stated


def check_run_options(random_state: int = 0, n_jobs: int | None = None) -> None:
    whole(0).check("random_state", random_state)
    SHARED_RULES["n_jobs"].check("n_jobs", n_jobs)


def model_or_predictions(
    model: Any,
    predicted: Any,
    probabilities: Any,
    X: Any,
    reading: ReadOptions,
    loss: Any,
    exposure: Any = None,
    class_options: Iterable[Any] = (),
) -> Any:
    """Whichever was given, for ``as_fitted``. A server's log needs neither.

    The other options may say whether predictions are of a number, as for ``ModelsByKind``.
    """
    has_none = predicted is None and probabilities is None
    if (model is None) == has_none and not (has_none and is_log(X)):
        raise OptionError("Give either a model, or predictions: predicted, probabilities or both.")
    wants_number = _wants_number(loss, exposure)
    wants_classes = any(option is not None for option in (probabilities, *class_options))

    def is_numeric(y: Any) -> bool | None:
        stated = stated_kind(y, reading)
        return wants_number or (None if stated and wants_classes else stated)

    return Given(predicted, probabilities, is_numeric) if model is None else model


def check_scoring_options(threshold: Any, costs: Any) -> None:
    """For a model that is only scored, so that a threshold and costs can go together."""
    Objective.check_options(threshold, None)
    Objective.check_options(None, costs)


def check_table_output(flag: str, path: FilePath | None, *inputs: Any, query: Any = None) -> None:
    if database := find_database(path):
        check_database_output(flag, database, inputs, query)
    elif path is not None:
        check_output(flag, path, *inputs)
        table_suffix(path)


def check_model_output(path: FilePath | None, *inputs: Any) -> None:
    if path is not None:
        check_output("--output", path, *inputs)
        if is_named_as_table(path):
            raise OptionError(f"--output is for the model, not a table. Try model.sg, not {path}.")


def opened(model: Any, n_jobs: int | None = None, *, trusted: Collection[str] = ()) -> Any:
    """From its file, if it is a path. With ``n_jobs``, one of ours is a copy with those threads."""
    check_run_options(n_jobs=n_jobs)
    if isinstance(model, str | os.PathLike):
        try:
            model = load(model, trusted=trusted)
        except DataError as error:
            if is_named_as_table(model) or find_database(model):
                raise DataError(f"{error} The model comes first, and then the table.") from None
            raise
    elif n_jobs is not None and list(fitted_parts(model)):
        model = copy.deepcopy(model)
    if n_jobs is not None:
        set_threads(model, n_jobs)
    return model


def fitted_model(
    model: Any, n_jobs: int | None = None, *, trusted: Collection[str] = ()
) -> TableModel:
    """For a job that has no rows to learn a signature from, so it takes only our own models."""
    name = f"{model} holds" if is_file(model) else "The model is"
    return own_model(opened(model, n_jobs, trusted=trusted), name)


def check_splittable(examples: Examples, purpose: str) -> None:
    for noun, values in [("group", examples.groups), ("time", examples.times)]:
        if values is not None and values.min() == values.max():
            raise DataError(
                f"Every row has the same {noun}, so none can be held out to {purpose}. "
                "Choose another column."
            )


def refuse_class_options(model: TableModel, **options: Any) -> None:
    """For a regressor, any of these that is given is an error."""
    given = [name for name, value in options.items() if value is not None and value is not False]
    if given and model._is_numeric:
        raise OptionError(
            f"--{given[0]} is for classes, but the model predicts a number, "
            f"{model.target_.name!r}. Leave it out."
        )


def make_preparer(
    y: Any,
    drop: Names,
    as_is: Names,
    text: Names,
    prepare: bool,
    ngrams: str | None = None,
    embed: Embed = None,
) -> TablePreparer | None:
    FLAG.check("prepare", prepare)
    flags = {"--target": [y] if isinstance(y, str) else [], "--drop": list(as_names(drop))}
    for flag, names in {"--as-is": list(as_names(as_is)), "--text": list(as_names(text))}.items():
        for other, taken in flags.items():
            if both := [name for name in names if name in taken]:
                raise OptionError(f"{both[0]!r} is named for {other} and {flag}. Choose one.")
        flags[flag] = names
    keep, free_text = flags["--as-is"] or None, flags["--text"] or None
    preparer = TablePreparer(keep=keep, text=free_text)
    preparer = with_text_options(preparer, ngrams=ngrams, embed=embed)
    for flag, is_given in {"--text": free_text, "--ngrams": ngrams, "--embed": embed}.items():
        if is_given and not prepare:
            raise OptionError(f"{flag} is part of preparing. Leave out it or --no-prepare.")
    return preparer if prepare else None


def with_text_options(preparer: TablePreparer, **options: Any) -> TablePreparer:
    """A copy of the user's own preparer, with those options that are not None."""
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(given.get("embed"), os.PathLike):  # A model file holds a folder's name as text.
        given["embed"] = os.fspath(given["embed"])
    (preparer := clone(preparer).set_params(**given))._check_options()
    if preparer.embed:
        find_encoder(preparer.embed)  # Before the table is read, and once for all folds.
    return preparer


def dropped_in_reading(drop: Names, *needed: Any) -> tuple[Any, ...]:
    """``drop``, but for columns that must still be read, such as those of groups and time."""
    return tuple(x for x in as_names(drop) if not any(is_among(name, [x]) for name in needed))


def preparer_for_experiment(
    own: TablePreparer | None,
    X: Any,
    y: Any,
    drop: Names,
    as_is: Names,
    text: Names,
    prepare: bool | None,
    ngrams: str | None,
    embed: Embed,
) -> TablePreparer | None:
    """By default a raw table is prepared, as by the commands. ``X`` and ``y`` as for ``fit`` are
    not, unless one of the preparer's options is given.
    """
    if own:
        return with_text_options(own, ngrams=ngrams, embed=embed)
    if prepare is None:
        is_asked = any(option is not None for option in (as_is, text, ngrams, embed or None))
        prepare = is_file(X) or isinstance(y, str) or is_asked
    return make_preparer(y, drop, as_is, text, prepare, ngrams, embed)


def using(scheduler: Any) -> AbstractContextManager[None]:
    """The given Dask cluster, or else whichever is already in use."""
    return nullcontext() if scheduler is None else on_cluster(scheduler)
