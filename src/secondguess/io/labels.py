"""The options ``labels`` and ``on``: true values that arrive later, in a table of their own.

The labels are held in memory. The rows pass by in batches, and each gains a cell for its target.
"""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from secondguess.io.batches import Reading, read_batches
from secondguess.io.cells.converter import ColumnConverter
from secondguess.io.column_specs import ColumnSpec, column_specs, trained_spec
from secondguess.io.reservoir import Reservoir
from secondguess.io.served import OTHER_KEYS, LogFields, sent_apart
from secondguess.io.settings import SAMPLING_WEIGHT, Conventions, ReadSettings
from secondguess.io.signature import Signature
from secondguess.io.sources import source_name
from secondguess.io.typed_cells import conform
from secondguess.runtime.arrays import Indices
from secondguess.runtime.errors import DataError, OptionError, counted, listing, notice, suggestion
from secondguess.table.encoding import as_pandas
from secondguess.table.frames import is_frame
from secondguess.table.join_keys import key_text, spell_keys, with_index
from secondguess.table.schema import LabelIndex, loose_spelling
from secondguess.table.split_keys import is_among

# Where more keys than this have labels that disagree, the key is the wrong one.
_MOST_CONFLICTS = 0.05
_SAMPLED_ROWS = 2000
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
# Between the parts of a key. Not NUL, at which pandas 2 stops reading a text that it hashes.
_BETWEEN = "\x1f"


@dataclass
class Matches:
    """What joining found. A row that repeats an earlier row's labelled key is in neither sample."""

    target: str
    n_labels: int
    n_conflicts: int = 0
    conflict: str = ""
    n_rows: int = 0
    n_repeats: int = 0
    n_keyless: int = 0
    # A row's key and a label's that differ only in letter case or in leading zeros.
    near_miss: tuple[str, str] | None = None
    labelled: Reservoir = field(default_factory=Reservoir)
    waiting: Reservoir = field(default_factory=Reservoir)

    @property
    def n_labelled(self) -> int:
        return self.labelled.n_rows


class Labels:
    """``on`` maps the rows' key columns to the labels'. ``matches`` is of the last full reading.

    Labels that ``may_be_late`` need not match any row yet.
    """

    def __init__(self, source: Any, on: Any, *, may_be_late: bool = False) -> None:
        self.source, self.may_be_late = source, may_be_late
        self.is_file = not (is_frame(source) or isinstance(source, pd.Series))
        self.name = source_name(source) if self.is_file else "labels"
        names = [on] if isinstance(on, str) else list(on)
        self.on: dict[str, str] = dict(on) if isinstance(on, Mapping) else dict(map(_pair, names))
        self.matches: Matches | None = None
        self.reading: dict[str, Any] = {}
        self._has_guessed = False

    @classmethod
    def of(cls, labels: Any, on: Any, *, may_be_late: bool = False) -> "Labels | None":
        names = [on] if np.isscalar(on) else [] if on is None else on
        if labels is None and not len(names):
            return None
        if labels is None:
            raise OptionError("--on names the key of the labels. Add --labels FILE.")
        if not (is_frame(labels) or isinstance(labels, str | os.PathLike | io.IOBase | pd.Series)):
            raise OptionError(
                "labels takes a file or a frame that has keys and true values, not a "
                f"{type(labels).__name__}. Give values that are in the rows' order as y."
            )
        if not len(names):
            raise OptionError("--labels needs the column that both tables share, as in --on id.")
        if not all(isinstance(name, str) for name in names):
            raise OptionError("on must name the columns that the rows and their labels share.")
        return cls(labels, on, may_be_late=may_be_late)

    @property
    def identifier(self) -> str | None:
        """The key, if it is one column. The parts of a longer one may well be features."""
        return next(iter(self.on)) if len(self.on) == 1 else None

    @property
    def has_weights(self) -> bool:
        """Whether these are rows that ``monitor`` picked."""
        return SAMPLING_WEIGHT in self._table.frame

    def has(self, name: Any) -> bool:
        return is_among(name, self._other_columns)

    def column(self, name: Any, usual: str | None = None) -> str:
        """That of the true values: the one named, or the ``usual`` one, or else the last."""
        others = self._other_columns
        at = LabelIndex(others).find(usual if name is None else name)
        if at >= 0 and (name is not None or usual):
            return others[at]
        if name is None and others and (len(others) == 1 or not usual):
            if len(others) > 1 and not self._has_guessed:
                self._has_guessed = True
                notice(f"The target is the last column of {self.name}, {others[-1]!r}.")
            return others[-1]
        wanted = usual if name is None else name
        raise DataError(
            f"{self.name} has no column {'of true values' if wanted is None else repr(wanted)}."
            f"{suggestion(wanted, others)} Its columns are {listing(self._table.frame)}. "
            "Name that of the true values with --target."
        )

    def joined(
        self, readings: Iterable[Reading], column: str, like: Signature | None, rows_name: str
    ) -> Iterator[Reading]:
        """The rows, each once, with a target. Only the first row with a key gets its label: a
        later one is a retry, or may have been scored when the outcome was in sight.
        """
        target = like.target.name if like and like.target else column
        known, first_key = None, None
        for read in readings:
            keys = self._keys_of(read, rows_name)
            if known is None:
                known = self._by_key(column, like, keys)
                found = Matches(target, len(known.index), known.n_conflicts, known.conflict)
                is_used = np.zeros(len(known.index), bool)
            texts = _joined_keys(keys)
            has_key, at = texts.notna(), known.index.get_indexer(texts)
            if first_key is None and has_key.any():
                first_key = key_text(keys, int(has_key.argmax()))
            is_first = (at >= 0) & ~np.append(is_used, True)[at] & ~pd.Index(at).duplicated()
            is_used[at[is_first]] = True
            frame = _with_cells(read.frame, known.cells, target, np.where(is_first, at, -1))
            found.n_rows += len(frame)
            found.n_repeats += int(((at >= 0) & ~is_first).sum())
            found.n_keyless += int((~has_key).sum())
            found.near_miss = found.near_miss or known.near_miss(texts[has_key & (at < 0)])
            found.labelled.add([frame], _SAMPLED_ROWS, is_first)
            found.waiting.add([frame], _SAMPLED_ROWS, at < 0)
            yield replace(read, frame=frame)
        if known is None:
            return
        self.matches = found
        if not found.n_labelled:
            problem = self._no_match(rows_name, first_key, known, found)
            if not self.may_be_late:
                raise DataError(problem)
            notice(problem)

    def _no_match(self, rows: str, key: str | None, known: "_ByKey", found: Matches) -> str:
        start = f"No row of {rows} has a label in {self.name}"
        if key is None:
            return f"{start}, since none has a value for {listing(self.on)}."
        if not len(known.index):
            return f"{start}, which holds no true value yet."
        ours, theirs = map(repr, found.near_miss) if found.near_miss else (key, known.example)
        return (
            f"{start}. The rows have keys such as {ours}, and the labels such as {theirs}. "
            "Check --on, and that both tables spell their keys alike."
        )

    @cached_property
    def _table(self) -> Reading:
        """A file's cells are left as they were spelled, so that no unused column is refused."""
        if self.is_file:
            kinds = ("nominal", "numeric")
            settings = ReadSettings.of(**{k: x for k, x in self.reading.items() if k not in kinds})
            (read,) = read_batches(self.source, settings, Signature(), whole=True)
            return read
        frame = self.source.to_frame() if isinstance(self.source, pd.Series) else self.source
        frame = as_pandas(frame).rename(columns=str)
        if isinstance(self.source, pd.Series) and frame.index.names == [None]:
            frame = frame.rename_axis(next(iter(self.on.values())))
        frame = with_index(frame, self.on.values()).reset_index(drop=True)
        if not frame.columns.is_unique:
            twice = frame.columns[frame.columns.duplicated()][0]
            raise DataError(f"labels has more than one column named {twice!r}. Rename one.")
        return Reading(frame, None, Conventions(), frame[[]])

    @cached_property
    def _key_columns(self) -> list[str]:
        names = list(self._table.frame)
        if absent := [x for x in self.on.values() if not is_among(x, names)]:
            raise _no_key(self.name, absent[0], names)
        return [names[at] for at in map(LabelIndex(names).find, self.on.values())]

    @property
    def _other_columns(self) -> list[str]:
        return [x for x in self._table.frame if x not in (*self._key_columns, SAMPLING_WEIGHT)]

    def _keys_of(self, read: Reading, rows_name: str) -> pd.DataFrame:
        spelled = with_index(read.frame.iloc[:, :0], self.on).assign(**dict(read.kept.items()))
        columns = {}
        for name in self.on:
            at, sent = LabelIndex(list(spelled)).find(name), sent_apart(read.frame, name)
            if at < 0 and sent is None and OTHER_KEYS not in LogFields.among(read.frame).columns:
                raise _no_key(rows_name, name, list(read.frame))
            own = spelled.iloc[:, at] if at >= 0 else pd.Series(None, spelled.index, object)
            if sent is not None:
                own = own.astype(object).where(own.notna().to_numpy(), sent.to_numpy())
            columns[name] = own.array
        return pd.DataFrame(columns)

    def _by_key(self, column: str, like: Signature | None, rows: pd.DataFrame) -> "_ByKey":
        """One label for each key. ``rows`` are some keys of the other table."""
        frame = self._table.frame
        keys = frame[self._key_columns].copy()
        for at, name in enumerate(self._key_columns):
            if _are_days(rows.iloc[:, at]) and not _are_days(frame[name]):
                keys[name] = self._converted(ColumnSpec(name, "date", "as in the rows"), name, None)
        cells = self._true_values(column, like).to_frame("label")
        if self.has_weights:
            cells[SAMPLING_WEIGHT] = frame[SAMPLING_WEIGHT]
        texts = _joined_keys(keys)
        usable = np.flatnonzero(texts.notna() & cells["label"].notna().to_numpy())
        codes, distinct = pd.factorize(cells["label"].iloc[usable])
        spellings = pd.factorize(np.array([loose_spelling(x) for x in distinct], object))[0]
        pairs = pd.DataFrame({"key": texts[usable], "label": spellings[codes]}, usable)
        pairs = pairs.drop_duplicates()
        disagree = pairs["key"].duplicated(keep=False).to_numpy()
        n_conflicts, conflict = pairs["key"][disagree].nunique(), ""
        if n_conflicts:
            own = pairs.index[pairs["key"] == pairs["key"][disagree].iloc[0]]
            values = listing(cells["label"].iloc[own].tolist(), 3)
            conflict = f"such as {key_text(keys, own[0])} with {values}"
        if n_conflicts > _MOST_CONFLICTS * pairs["key"].nunique():
            raise DataError(
                f"{self.name} has {counted(n_conflicts, 'key')} whose labels disagree, {conflict}. "
                "Keep one label for each, or add a column to --on that tells them apart."
            )
        kept = pairs.index[~disagree].to_numpy()
        example = key_text(keys, kept[0]) if len(kept) else ""
        return _ByKey(texts[kept], cells.iloc[kept], n_conflicts, conflict, example)

    def _true_values(self, column: str, like: Signature | None) -> pd.Series:
        if like and like.target:
            known = trained_spec(like.target, like.conventions)
        else:
            stated = {
                kind: [x for x in self.reading.get(kind, ()) if is_among(x, [column])]
                for kind in ("nominal", "numeric")
            }
            (known,) = column_specs([column], ReadSettings.of(**stated), None, self.name)
        cells = self._converted(known._replace(is_target=True), column, like)
        # A row with no label must not turn the class 1 into 1.0.
        return cells.convert_dtypes() if cells.dtype.kind in "iub" else cells

    def _converted(self, known: ColumnSpec, column: str, like: Signature | None) -> pd.Series:
        read, of_file = self._table, self.is_file
        converter = ColumnConverter(
            ReadSettings.of(**self.reading),
            like.conventions if like else None,
            read.conventions.separator,
            is_file=of_file,
        )
        if not (of_file or known.kind):  # A frame's text stays the user's own labels.
            converter.kinds[column] = "nominal"
        is_text = of_file and pd.api.types.is_string_dtype(read.frame[column].dtype)
        return conform(
            read.frame[[column]],
            [known],
            converter,
            lambda row: f"{self.name}, row {row + 1}",
            untyped=[column] * is_text,
        )[column]


@dataclass(frozen=True, eq=False)
class _ByKey:
    """``cells`` has a label, and maybe a weight, for each key of the ``index``."""

    index: pd.Index
    cells: pd.DataFrame
    n_conflicts: int
    conflict: str
    example: str

    def near_miss(self, unmatched: pd.Index) -> tuple[str, str] | None:
        some = unmatched[:_SAMPLED_ROWS]
        loose = _loosely(some)
        at = pc.index_in(loose, self._loose).fill_null(-1).to_numpy()
        if not (at >= 0).any():
            return None
        row = int((at >= 0).argmax())
        return some[row].replace(_BETWEEN, ", "), self.index[at[row]].replace(_BETWEEN, ", ")

    @cached_property
    def _loose(self) -> pa.Array:
        return _loosely(self.index)


def _loosely(keys: pd.Index) -> pa.Array:
    lower = pc.utf8_lower(pa.array(keys.to_numpy(object), pa.large_string()))
    return pc.replace_substring_regex(lower, f"(^|{_BETWEEN})0+", r"\1")


def _pair(name: str) -> tuple[str, str]:
    """From a name, or from "ROWS=LABELS" where the two tables name it differently."""
    ours, sign, theirs = name.partition("=")
    return (ours.strip(), theirs.strip()) if sign else (name, name)


def _no_key(table: str, wanted: str, names: list[Any]) -> DataError:
    return DataError(
        f"{table} has no column {wanted!r} to join on.{suggestion(wanted, names)} Its columns are "
        f"{listing(names, 30)}. If the two tables name it differently, write --on 'id=loan id'."
    )


def _joined_keys(keys: pd.DataFrame) -> pd.Index:
    """One text for each row, which is missing if any part is."""
    parts = [spell_keys(keys.iloc[:, at]) for at in range(keys.shape[1])]
    texts = pc.binary_join_element_wise(*parts, pa.scalar(_BETWEEN, pa.large_string()))
    return pd.Index(texts.to_numpy(zero_copy_only=False), dtype=object)


def _are_days(cells: pd.Series) -> bool:
    """Whether the first key is a date, or is spelled as the standard has it."""
    first = spell_keys(cells.dropna().iloc[:1]).to_pylist()
    return bool(first and _ISO_DAY.fullmatch((first[0] or "").partition(" ")[0]))


def _with_cells(frame: pd.DataFrame, cells: pd.DataFrame, target: str, at: Indices) -> pd.DataFrame:
    """With the ``cells`` at these positions, or none at -1, in place of any that it had."""
    own = LabelIndex(list(frame)).find(target)
    frame = frame.drop(columns=frame.columns[own]) if own >= 0 else frame.copy(deep=False)
    if SAMPLING_WEIGHT in cells and SAMPLING_WEIGHT not in frame:
        weights = np.append(cells[SAMPLING_WEIGHT].to_numpy(object), 1.0)
        frame[SAMPLING_WEIGHT] = weights[at]
    frame[target] = cells["label"].array.take(at, allow_fill=True)
    return frame
