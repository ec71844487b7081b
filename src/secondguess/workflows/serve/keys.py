"""Finding a model's columns among a row's keys."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import islice
from typing import Any

from secondguess.runtime.errors import listing
from secondguess.table.schema import LabelIndex
from secondguess.workflows.serve.bodies import FORMS, Row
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
