import gzip
import json

import pandas as pd
import pytest

from secondguess import DataError
from secondguess.io import limits

CLEAN = '{"name":"Åsa","size":1.5,"day":"2024-01-31"}\n{"day":"2024-02-01","name":"Bo"}\n'
COLUMNS = {
    "name": ["Åsa", "Bo"],
    "size": [1.5, None],
    "day": [pd.Timestamp("2024-01-31"), pd.Timestamp("2024-02-01")],
}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN[:-1],
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n" + CLEAN.replace("\n", "\n \n"),
        CLEAN.replace('"Bo"', '"Bo", "size": null'),
        CLEAN.replace('"Bo"', '"Bo", "size": NaN'),
        CLEAN.replace("Å", "\\u00c5").replace("1.5", '"1.5"'),
        CLEAN.replace("2024-01-31", "31/01/2024").replace("2024-02-01", "01/02/2024"),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_however_it_was_saved_it_is_the_same_table(read, content):
    assert read(content, "table") == COLUMNS


def test_values_keep_their_digits_and_their_nesting(read):
    rows = [
        {"id": 2**63 + 1, "ok": True, "home": {"at": {"x": 1.234}}, "tags": ["a"]},
        {"id": 7, "ok": False, "home": None, "tags": []},
    ]
    assert read("\n".join(map(json.dumps, rows))) == {
        "id": [str(2**63 + 1), "7"],
        "ok": [True, False],
        "home.at.x": [1.234, None],
        "tags": ["['a']", "[]"],
    }


def test_a_key_that_the_first_row_lacks_keeps_its_place(read):
    assert list(read('{"b": 1, "y": 2}\n{"a": 1, "b": 1, "y": 2}\n')) == ["a", "b", "y"]


def test_a_title_and_notes_can_be_skipped(read):
    text = f"Sizes\n{CLEAN}2 rows\n"
    with pytest.raises(DataError, match=r"line 1 is not a JSON object.*--skip-rows"):
        read(text, "t.jsonl")
    assert read(text, "t.jsonl", skip_rows=1, skip_footer=1) == COLUMNS


def test_a_title_does_not_make_delimited_text_of_it(read):
    assert read(f"Sizes\n\n{CLEAN}", "table", skip_rows=1) == COLUMNS
    with pytest.raises(DataError, match="line 1 is not a JSON object"):
        read(f"Sizes\n\n{CLEAN}", "table")


@pytest.mark.parametrize(
    "last, message",
    [
        ('{"name": "Cy"', "line 3 is not a JSON object"),
        ("[1, 2]", "line 3 holds JSON that is not an object"),
        ('{"size": 1, "size": 2}', "line 3: the key 'size' occurs twice"),
        ('{"a.b": 1, "a": {"b": 2}}', "line 3: the key 'a.b' occurs twice"),
        ('{"size": 1e999}', "line 3: .* infinite"),
        ('{"name": "\\ud83d"}', "half of a character"),
        (json.dumps({"k" * 1001: {"a": 1}}), "a key or value is too long"),
        ('{"a":' * 100_000, "too deeply nested"),
        ('{"name": "%s"}' % ("x" * (limits.MAX_CELL_LENGTH + 1)), "line 3: a cell is longer"),
        (json.dumps(dict.fromkeys(range(limits.MAX_COLUMNS))), "more than 100,000 columns"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_lines_are_refused(read, last, message):
    with pytest.raises(DataError, match=message):
        read(CLEAN + last)


def test_keys_that_differ_only_in_case_are_pointed_out(read, caplog):
    read('{"size": 1}\n{"Size": 2}\n')
    assert "'size' and 'Size'" in caplog.text


@pytest.mark.parametrize("line", ['{"a":1}\n', "\n"])
def test_each_compressed_line_counts_towards_the_limit(read, monkeypatch, line):
    monkeypatch.setattr(limits, "FREE_EXPANSION", 2**20)
    with pytest.raises(DataError, match="expands to more than 1 MiB"):
        read(gzip.compress((CLEAN + line * 20_000).encode()))


def test_a_key_for_each_row_passes_the_limit(read):
    with pytest.raises(DataError, match=r"expands to more than 256 MiB.*same keys"):
        read("".join(f'{{"k{row}": 1}}\n' for row in range(20_000)))
