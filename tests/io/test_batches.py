import gzip
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from secondguess import DataError
from secondguess.io import sources
from secondguess.io.batches import read_batches
from secondguess.io.formats import delimited, json_lines, parquet
from secondguess.io.reading import read_file
from secondguess.io.settings import ReadSettings

NOTES = ["plain", "é ü 字", '"a, b"', '"two\nlines"', '"say ""hi""\n\n"', "", "007"]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(sources, "PIECE_SIZE", 997)
    monkeypatch.setattr(parquet, "PIECE_SIZE", 997)
    monkeypatch.setattr(json_lines, "PIECE_SIZE", 997)


def rows(n_rows, seed=0, notes=NOTES):
    random = np.random.default_rng(seed)
    return "".join(
        f"{row},{random.normal():.2f},{random.choice(notes)},{random.choice(['a', 'b'])}\n"
        for row in range(n_rows)
    )


HEADER = "id,size,note,y\n"
FILES = {
    "quoted": HEADER + rows(600),
    "stray quotes": HEADER + rows(600, 1, [*NOTES, '5" nail', ' "padded, too" ']),
    "Windows": ("\ufeff" + HEADER + rows(600, 2)).replace("\n", "\r\n"),
    "title and totals": "Export\n\n" + HEADER + rows(600, 3) + "Total,12.5,,\n" + ",,,\n" * 900,
    "empty rows": HEADER + rows(300, 4) + ",,,\n" * 900 + rows(300, 5) + "\n" * 3000,
    "trailing separator": (HEADER + rows(600, 6, ["x", "z"])).replace("\n", ",\n"),
    "gzip": gzip.compress((HEADER + rows(600, 7)).encode()),
}


def joined(batches, part="frame"):
    return pd.concat([getattr(batch, part) for batch in batches], ignore_index=True)


@pytest.mark.parametrize("for_model", [False, True])
@pytest.mark.parametrize("form", FILES)
def test_batches_add_up_to_the_whole_file(saved, trained_on, form, for_model):
    like = trained_on(HEADER + rows(50)) if for_model else None
    path, settings = saved(FILES[form]), ReadSettings(keep=("size",))
    batches, whole = list(read_batches(path, settings, like)), read_file(path, settings, like)
    assert len(batches) > 3
    pd.testing.assert_frame_equal(joined(batches), whole.frame)
    pd.testing.assert_frame_equal(joined(batches, "kept"), whole.kept)


def log_lines(n_rows):
    records = ({"served at": "noon", "id": row, "size": row / 4} for row in range(n_rows))
    return "".join(f"{json.dumps(record)}\n" for record in records)


@pytest.mark.parametrize(
    "ending, n_skipped, n_more",
    [
        ('{"note": "late", "size": 1, "more": {"a": 2}}\n{"more": null, "size": 2}\n', 0, 2),
        ('{"served at": "no', 0, 0),
        ("{}\n" * 400, 0, 0),
        ("Exported\n150 rows\n", 2, 0),
    ],
    ids=["late keys", "cut short", "empty rows", "notes"],
)
def test_batches_of_json_lines_add_up_to_the_whole_file(
    saved, trained_on, ending, n_skipped, n_more
):
    like, path = trained_on(HEADER + rows(50)), saved(log_lines(150) + ending, "log.jsonl")
    settings = ReadSettings(keep=("size",), skip_footer=n_skipped)
    batches, whole = list(read_batches(path, settings, like)), read_file(path, settings, like)
    assert len(batches) > 3 and len(whole.frame) == 150 + n_more
    assert all(list(batch.frame) == list(whole.frame) for batch in batches)
    pd.testing.assert_frame_equal(joined(batches), whole.frame)
    pd.testing.assert_frame_equal(joined(batches, "kept"), whole.kept)


def test_a_character_may_lie_across_two_pieces(saved):
    path = saved(FILES["quoted"].encode("utf-16"))
    batches = read_batches(path, ReadSettings(encoding="utf-16"))
    whole = read_file(saved(FILES["quoted"], "plain.csv"), ReadSettings())
    pd.testing.assert_frame_equal(joined(batches), whole.frame)


@pytest.mark.parametrize("bad", [b"1,oops,x,a\n", b"1,2\n", b'1,2,"open,a\n'])
def test_a_late_fault_is_named_by_its_line_in_the_file(saved, bad):
    text = HEADER + rows(600)
    path = saved(text.encode() + bad + rows(200, notes=["x"]).encode())
    with pytest.raises(DataError, match=f"line {text.count(chr(10)) + 1}:"):
        list(read_batches(path, ReadSettings()))


@pytest.mark.parametrize("proof_comes_first", [False, True])
def test_a_date_order_that_another_batch_disproves_is_refused(saved, trained_on, proof_comes_first):
    like = trained_on("day,y\n13/01/2024,a\n14/01/2024,b\n")
    parts = ["01/02/2024,a\n", "01/01/2024,a\n" * 900, "01/13/2024,a\n"]
    path = saved("day,y\n" + "".join(parts[::-1] if proof_comes_first else parts))
    with pytest.raises(DataError, match=r"'01/02/2024'.*--date-order"):
        list(read_batches(path, ReadSettings(), like))


def test_a_notice_is_given_once(saved, caplog):
    list(read_batches(saved("x,y\n" + "1.5,a\n#REF!,b\n" * 900), ReadSettings()))
    assert len(caplog.records) == 1


def test_a_column_that_starts_empty_takes_the_kind_of_its_first_cells(saved):
    path = saved("x,y\n" + ",a\n" * 900 + "word,b\n" + "12,b\n" * 900)
    *_, last = read_batches(path, ReadSettings())
    assert last.frame["x"].iloc[-1] == "12" and last.conventions.empty == ()


def test_parquet(tmp_path):
    frame = pd.DataFrame({"n": np.arange(900.0), "word": pd.Categorical(["b", "a", None] * 300)})
    frame.rename_axis("id").to_parquet(tmp_path / "t.parquet", row_group_size=400)
    batches = list(read_batches(tmp_path / "t.parquet", ReadSettings()))
    assert len(batches) > 3
    pd.testing.assert_frame_equal(joined(batches), frame.rename_axis("id").reset_index())
    frame.loc[700, "n"] = np.inf
    frame.to_parquet(tmp_path / "t.parquet")
    with pytest.raises(DataError, match="row 701: column 'n' holds an infinite"):
        list(read_batches(tmp_path / "t.parquet", ReadSettings()))


def test_the_text_in_memory_does_not_grow_with_the_file(saved, monkeypatch):
    monkeypatch.setattr(sources, "PIECE_SIZE", 2**15)
    path = saved(HEADER + rows(100, notes=["word " * 40]) * 200)
    next(read_batches(path, ReadSettings()))
    tracemalloc.start()
    n_rows = sum(len(batch.frame) for batch in read_batches(path, ReadSettings()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert n_rows == 20_000 and peak < path.stat().st_size / 3


@pytest.mark.parametrize("text", ["x" * 50_000, "a,b\n" + "1,2\n" * 200 + '1,"' + "x\n" * 25_000])
def test_a_row_without_end_is_refused(saved, monkeypatch, text):
    monkeypatch.setattr(delimited, "MAX_ROW_LENGTH", 10_000)
    with pytest.raises(DataError, match="no row ends within"):
        list(read_batches(saved(text), ReadSettings()))


@pytest.mark.parametrize(
    "late",
    [
        *[
            "",
            "1.5,2,a\n",
            "NA,2,NA\n",
            "null,2,null\n",
            ",,\n",
            "NA,,\n",
            "007,1,a\n",
            "1.5,007,a\n",
        ],
        *[
            '"1,5",2,a\n',
            '" 2.5",3,a\n',
            "1.234,1.234,a\n",
            "nan,1,nan\n",
            "inf,1,a\n",
            "ten,1,a\n",
        ],
        *["1.5,1,a,\n", "1e400,1,a\n", "0x10,1,a\n", "Total,5,\n", "1_0,1,a\n", "1,0x10,a\n"],
        *[
            "1,1.000,a\n",
            "1,,a\n",
            "1,1234567890123456,a\n",
            '1," 07",a\n',
            "1,+7,a\n",
            "1,-07,a\n",
        ],
    ],
)
def test_the_size_of_blocks_changes_no_result(saved, monkeypatch, caplog, late):
    path = saved("x,n,word\n" + "0.25,1,a\nNA,2,b\n-3,3,null\n" * 2500 + late)

    def outcome(piece_size):
        monkeypatch.setattr(sources, "PIECE_SIZE", piece_size)
        caplog.clear()
        try:
            reading = read_file(path, ReadSettings())
        except DataError as error:
            return str(error)
        frame = reading.frame
        return frame.to_csv(), frame.dtypes.tolist(), reading.conventions, caplog.messages

    assert outcome(20_000) == outcome(10**6)
