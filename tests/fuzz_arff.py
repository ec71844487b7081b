"""Random ARFF files, and damage to them. The tests try a few seeds; this tries many:

python tests/fuzz_arff.py SECONDS [FIRST_SEED]
"""

import io
import random
import sys
import time
from itertools import count
from unittest.mock import patch

import pandas as pd

from secondguess import DataError, read_table
from secondguess.io.formats.arff import reading as rows

LETTERS = "abAB01 ,%{}'\"\\?\t\n@é字-."
SPLINTERS = [
    *(bytes([code]) for code in b"{}'\"\\%?, \t\n\r\0\x01\xff\xc3e.-+9"),
    *[b"@data\n", b"@attribute x ", b"date ", b"relational", b"{0 ", b"{2}", b"1e999", b"NaN"],
    *[b"\\\n", b"\\7", b"\xef\xbb\xbf", b"9" * 30, b"yyyy", b"inf", b"0x1p3", b"1d", b",,"],
    "٣".encode(),
]


def random_arff(seed):
    """A file's bytes, written in a random style, with the table and the weights that it holds."""
    draw = random.Random(seed)
    letters = LETTERS if draw.random() < 0.6 else "abAB01"
    quote, separator = draw.choice("'\""), draw.choice([",", ",", ", ", "\t", " ", " ,\t"])

    def words(n):
        found = {}
        while len(found) < n:
            found["".join(draw.choices(letters, k=draw.randrange(5)))] = None
        return list(found)

    def token(word):
        if word.isalnum() and draw.random() < 0.7:
            return word
        escaped = word.replace("\\", "\\\\").replace(quote, "\\" + quote).replace("\n", "\\n")
        return quote + escaped + quote

    n_rows, lines = draw.randrange(12), ["% a comment's {text}", "@RELATION t"]
    columns, tokens = {}, []
    for name in words(draw.randint(1, 5)):
        kind = draw.choice(["numeric", "REAL", "integer [1,9]", "nominal", "string", "date"])
        if kind == "nominal":
            values = words(draw.randint(1, 4))
            cells = pd.Series(pd.Categorical(draw.choices(values, k=n_rows), values))
            kind, spell = "{" + separator.join(map(token, values)) + "}", token
        elif kind == "string":
            cells, spell = pd.Series(words(n_rows), dtype=object), token
        elif kind == "date":
            seconds = [draw.randrange(2**31) for _ in range(n_rows)]
            cells, spell = pd.Series(pd.to_datetime(seconds, unit="s")), pd.Timestamp.isoformat
        else:
            numbers = [draw.gauss() * 10 ** draw.randint(-9, 20) for _ in range(n_rows)]
            cells, spell = pd.Series(numbers, dtype=float), repr
        cells = columns[name] = (
            cells.mask([draw.random() < 0.2 for _ in cells]) if n_rows else cells
        )
        tokens.append(["?" if pd.isna(cell) else spell(cell) for cell in cells.tolist()])
        lines.append(f"@attribute {token(name)}{'' if kind[0] == '{' else ' '}{kind}")
    lines.append("@data")
    weights, fancy = [], draw.choice([0, 0, 0.3])
    for row in zip(*tokens, strict=True):
        line = separator.join(row)
        if draw.random() < fancy:
            line = "{" + ", ".join(f"{i} {cell}" for i, cell in enumerate(row)) + "}"
        weights.append(2.5 if draw.random() < fancy else 1)
        line += ", {2.5}" * (weights[-1] != 1)
        lines.append(line + draw.choice([""] * 9 + [" % it's so", "%x", "\n", "\n% note"]))
    text = "\n".join(lines) + draw.choice(["", "\n"])
    return text.replace("\n", draw.choice(["\n", "\r\n"])).encode(), pd.DataFrame(columns), weights


def damaged(data, draw):
    data = bytearray(data)
    for _ in range(draw.choice([1, 1, 2, 5])):
        start = draw.randrange(draw.choice([0, max(data.find(b"@data"), 0)]), len(data) + 1)
        source = draw.randrange(len(data) + 1)
        splinter = draw.choice([b"", data[source : source + 9], *draw.choices(SPLINTERS, k=4)])
        data[start : start + draw.choice([0, 0, 0, 1, 1, 5, 40])] = splinter
    return bytes(data)


def outcome(data):
    """The table's cells and weights as text, or our error's message. Other errors pass through."""
    stream = io.BytesIO(data)
    stream.name = "fuzz.arff"
    try:
        frame, weights = read_table(stream, return_weights=True)
    except DataError as error:
        return str(error)
    return repr([(name, cells.tolist()) for name, cells in frame.items()]), weights.tolist()


def check_round_trip(seed):
    data, table, weights = random_arff(seed)
    frame, read_weights = read_table(io.BytesIO(data), return_weights=True)
    assert list(frame) == list(table) and read_weights.tolist() == weights
    for (_, ours), (_, theirs) in zip(frame.items(), table.items(), strict=True):
        assert ours.isna().tolist() == theirs.isna().tolist()
        assert ours.dropna().tolist() == theirs.dropna().tolist()
        if theirs.dtype == "category":
            assert ours.cat.categories.tolist() == theirs.cat.categories.tolist()


def check_damage(seed, n_copies):
    """Only our error may come, and the quick way to split rows must agree with the grammar."""
    data, draw = random_arff(seed)[0], random.Random(seed)
    for copy in (damaged(data, draw) for _ in range(n_copies)):
        quick = outcome(copy)
        with patch.object(rows, "split_fast", return_value=None):
            assert quick == outcome(copy), copy


def main(seconds, first_seed=0):
    failures, copies = 0, 20
    for seed in count(first_seed):
        try:
            check_round_trip(seed)
            check_damage(seed, copies)
        except Exception as error:
            failures += 1
            print(f"Seed {seed}: {error!r}", flush=True)
        if time.process_time() > seconds:
            break
    n_seeds = seed + 1 - first_seed
    print(f"{n_seeds:,} files and {n_seeds * copies:,} damaged copies: {failures} failures.")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
