"""The predictions of ``predict`` for rows of JSON, with all that requests share made once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property, lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from secondguess.core.model import TableModel
from secondguess.io.cells.text_column import shown
from secondguess.io.datasets import SAMPLING_WEIGHT, Input
from secondguess.io.formats.json_lines import SERVED_AT
from secondguess.io.typed_cells import CellReader
from secondguess.runtime.errors import DataError, OptionError, listing, without_python_hint
from secondguess.runtime.kernels import always_compiled
from secondguess.table.encoding import FewRows
from secondguess.table.schema import LabelIndex
from secondguess.table.table import Table
from secondguess.table.text.embeddings import Encoder
from secondguess.workflows.explain.explainer import Explainer
from secondguess.workflows.explain.reasons import ReasonOptions, Reasons, reason_topics
from secondguess.workflows.options import refuse_class_options
from secondguess.workflows.predict.extras import Extra, ReasonColumns, make_extras
from secondguess.workflows.predict.run import output_of_interest, prediction_columns
from secondguess.workflows.serve.bodies import FORMS, Options, Row
from secondguess.workflows.serve.limits import Refusal, bad_cell

# Looking for a misspelling is slow, so a row with very many keys has only some tried.
_KEYS_TRIED, _LONGEST_TRIED = 20, 100
# Enough for color to be colour, but not for user_id to be user_age.
_LEAST_LIKENESS = 0.8


class KeyMatcher:
    """Names match as in a file: in any letter case, and ``a.b`` is the key ``b`` inside ``a``.

    ``others`` are the training table's other columns, which are no misspellings.
    """

    def __init__(self, names: Sequence[str], others: Sequence[str], allow_absent: bool) -> None:
        self._names, self._allow_absent = names, allow_absent
        self._needed, self._known = set(names), {*names, *others}
        self._inside: dict[str, list[str]] = defaultdict(list)
        for name in names:
            for at, sign in enumerate(name):
                if sign == "." and name[:at] not in self._needed:
                    self._inside[name[:at]].append(name)

    def match(self, position: int, row: Row) -> Row:
        """The row, with each of the model's columns under its exact name."""
        if self._needed <= row.keys():
            return row
        row = dict(self._flat(row, "")) | {k: x for k, x in row.items() if k in self._needed}
        spare = [key for key in row if key not in self._known]
        index, absent = LabelIndex(spare), []
        for name in self._names:
            if name in row:
                continue
            if (at := index.find(name)) >= 0 and spare[at] in row:
                row[name] = row.pop(spare[at])
            else:
                absent.append(name)
        if absent:
            self._check_absent(position, absent, [key for key in spare if key in row])
        return row | dict.fromkeys(absent)

    def _flat(self, row: Row, prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in row.items():
            name = prefix + key
            if name in self._inside and isinstance(value, dict):
                yield from self._flat(value, f"{name}.")
            elif name in self._inside and value is None:
                yield from dict.fromkeys(self._inside[name]).items()
            else:
                yield name, value

    def _check_absent(self, position: int, absent: list[str], spare: list[str]) -> None:
        spellings = {name.casefold(): name for name in absent}
        for key in islice((key for key in spare if len(key) <= _LONGEST_TRIED), _KEYS_TRIED):
            for nearest in get_close_matches(key.casefold(), spellings, 1, _LEAST_LIKENESS):
                name = spellings[nearest]
                raise bad_cell(position, name, f"is absent, but there is {key!r}. Rename that.")
        has_none = len(absent) == len(self._names)
        if has_none or not self._allow_absent:
            # As in {"instances": [...]}, the rows are then most likely inside some other key.
            remedy = FORMS if has_none and spare else "For a missing value, send null."
            message = f"it lacks {listing(absent)}, which the model takes. {remedy}"
            raise Refusal(message, row=position, column=absent[0])


Columns = dict[str, list[Any]]
_SHARES_CACHED = 32
_WARM_UP_ROWS = 256


class PredictedRow(NamedTuple):
    """A row as it was ``sent``, the model's ``cells`` as they were read, and the ``output``.

    What is ``logged`` has every probability too, whether or not the client wanted those.
    """

    sent: Row
    cells: Row
    output: Row
    logged: Row


def _load_encoders(model: TableModel) -> None:
    """One that is missing must stop the server from starting, and not fail each request."""
    for scores in chain.from_iterable(model._text_readers().values()):
        if isinstance(scores.reader, Encoder):
            scores.reader.session()


class Predictor:
    def __init__(
        self,
        model: TableModel,
        reference: Input | None = None,
        samples: int | None = None,
        allow_absent: bool = False,
        wording: ReasonOptions | None = None,
    ) -> None:
        self.model, self.allow_absent, self._samples = model, allow_absent, samples
        self.version, spec = model.version_, model._signature
        _load_encoders(model)
        self._read = CellReader.of(spec, unrelated=True)
        # A table in JSON Lines may have had lists for categories.
        self._take_lists = {
            x.name for x in spec.schema if any(str(label)[:1] in "[{" for label in x.values)
        } | set(spec.conventions.empty)
        self.names, self._has_names = spec.schema.names, spec.schema.named or spec.schema.labelled
        known = [*model.schema_.names, *spec.conventions.names]
        # A correction may have taken its times from the log, whose own field that stays.
        known += [x for x in (spec.group_column, spec.time_column) if x and x != SERVED_AT]
        taken = {*self.names, model.target_.name, SAMPLING_WEIGHT}
        # Columns of the training table that the model does without, such as an ID.
        self.unused = [name for name in dict.fromkeys(known) if name not in taken]
        self._keys = KeyMatcher(self.names, [*self.unused, model.target_.name], allow_absent)
        self._reference = reference.read_like(spec, needs_target=False) if reference else None
        self._topics = reason_topics(model, wording)
        self._of_shares = lru_cache(_SHARES_CACHED)(self._make_extras)

    def predict(self, rows: list[Row], options: Options) -> list[PredictedRow]:
        extras = self._extras(options)
        if not rows:
            return []
        rows = [self._keys.match(position, row) for position, row in enumerate(rows)]
        sent = {name: self._column(name, rows) for name in self.names}
        try:
            cells = self._cells(sent)
            predictions = self._columns(self._encode(cells), extras)
        except DataError as error:
            raise self._blame(sent, extras, error) from None
        outputs = logged = _by_row(predictions)
        if not options.probabilities:
            hidden = {name for name in predictions if name.startswith("p(")}
            if (about := self._about(options)) is not None:
                hidden.discard(f"p({self.model.target_.values[about]})")
            outputs = _by_row({k: x for k, x in predictions.items() if k not in hidden})
        return list(map(PredictedRow, rows, _by_row(cells), outputs, logged))

    def warm_up(self) -> None:
        """Compile what requests will use. One row and several may take different kernels."""
        if self._reference is not None:
            table = self.model._encode(self._reference.X)
        elif self.model.profile_ is not None:
            table = self.model.profile_.sample
        else:
            table = self._encode({name: [None] for name in self.names})
        plain = [Options(), Options(coverage=0.9), Options(abstain=0.1)]
        jobs = [(options, _WARM_UP_ROWS) for options in plain] + [(Options(reasons=1), 2)]
        with always_compiled():
            for options, n_rows in jobs:
                # Not every model has every option, and a request for one is told why.
                with suppress(OptionError, DataError):
                    for rows in (np.arange(1), np.arange(n_rows) % len(table)):
                        self._columns(table.take(rows), self._extras(options))
            with suppress(Refusal):
                self.predict([dict.fromkeys(self.names, "?")], Options())

    def _column(self, name: str, rows: list[Row]) -> list[Any]:
        cells = [row[name] for row in rows]
        for position, cell in enumerate(cells):
            if type(cell) is list or type(cell) is dict:
                if name not in self._take_lists:
                    found = "a list" if type(cell) is list else "an object"
                    remedy = "Send one value, and several rows as a list of objects."
                    raise bad_cell(position, name, f"holds {found}. {remedy}")
                cells[position] = str(cell)
        return cells

    def _cells(self, sent: Columns) -> Columns:
        """As the model reads them, and the log keeps them."""
        cells = self._read(self.model._signature.schema.columns, list(sent.values()))
        return dict(zip(sent, cells, strict=True))

    def _encode(self, cells: Columns) -> Table:
        # No frame, in which pandas would choose a column's type by all of its rows.
        columns = list(cells.values())
        rows = FewRows(self.names, columns, lambda at: np.fromiter(columns[at], object))
        if self._has_names:
            return self.model._encode(rows)
        return self.model._encode(np.column_stack(list(map(rows.array, range(len(columns))))))

    def _columns(self, table: Table, extras: list[Extra]) -> Columns:
        with np.errstate(all="ignore"):
            outputs = self.model._outputs_encoded(table)
            _check_finite(table, outputs)
            predictions = self.model._own_predictions(table, outputs)
            columns = prediction_columns(self.model, outputs, predictions, True, None)
            for extra in extras:
                columns |= extra.columns(table, outputs, predictions)
        for column in columns.values():
            if column.dtype.kind == "f":
                _check_finite(table, column)
        return {k: [None if x is pd.NA else x for x in v.tolist()] for k, v in columns.items()}

    def _blame(self, cells: Columns, extras: list[Extra], error: DataError) -> Refusal:
        """The model's own errors name no row, so the first bad one is found by halving."""
        start, stop = 0, len(cells[self.names[0]])
        while stop - start > 1:
            middle = (start + stop) // 2
            half = {name: column[start:middle] for name, column in cells.items()}
            try:
                self._columns(self._encode(self._cells(half)), extras)
                start = middle
            except DataError:
                stop = middle
        try:
            alone = {name: column[start:stop] for name, column in cells.items()}
            self._columns(self._encode(self._cells(alone)), extras)
        except DataError as its_own:
            error = its_own
        lines = without_python_hint(str(error)).splitlines()
        message = lines[len(lines) > 1]  # The first of several bad cells, under their count.
        column = next((x for x in self.names if f"olumn {shown(x)}" in message), None)
        return Refusal(message, row=start, column=column)

    def _extras(self, options: Options) -> list[Extra]:
        refuse_class_options(
            self.model,
            probabilities=options.probabilities,
            abstain=options.abstain,
            positive=options.positive,
        )
        extras = self._of_shares(options.coverage, options.abstain)
        if not options.reasons:
            return extras
        reasons = Reasons(self._explainer, self._topics, options.reasons, self._about(options))
        return [*extras, ReasonColumns(reasons)]

    def _about(self, options: Options) -> int | None:
        return output_of_interest(self.model, False, options.positive, options.reasons)

    def _make_extras(self, coverage: float | None, abstain: float | None) -> list[Extra]:
        if not (coverage or abstain):
            return []
        given = self._reference
        rows = Input(given.X, given.y, {}, weights=given.weights) if given else None
        return make_extras(self.model, None, coverage, abstain, rows, None, None)

    @cached_property
    def _explainer(self) -> Explainer:
        usual = None if self._reference is None else self.model._encode(self._reference.X)
        return Explainer(self.model, usual, self._samples)


def _check_finite(table: Table, numbers: np.ndarray) -> None:
    if not np.isfinite(numbers).all():
        largest = np.nan_to_num(np.abs(table.cells)).max(axis=0).argmax()
        raise DataError(
            f"column {table.schema[largest].name!r} holds a number too large for the model to "
            "predict. Correct it, or send null."
        )


def _by_row(columns: Columns) -> list[Row]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
