import numpy as np
import pandas as pd
import pytest
from support import mixed_table

import secondguess as sg

X, y = mixed_table(300)
RANDOM = np.random.default_rng(0)


def prepared(column, **options):
    table = X[["noise"]].assign(**{options.pop("name", "it"): column})
    preparer = sg.TablePreparer(**options).fit(table, y)
    return preparer.transform(table).drop(columns="noise"), preparer


def test_a_clean_table_passes_through_in_silence():
    preparer = sg.TablePreparer().fit(X, y)
    assert preparer.describe() == "" and list(preparer.transform(X)) == list(X)
    np.testing.assert_array_equal(preparer.transform(X)["size"], X["size"])


@pytest.mark.parametrize(
    ("name", "column", "reason"),
    [
        ("code", [f"C-{i}" for i in range(300)], "looks like an identifier"),
        ("iban", [f"DE89 3704 0044 {i:04} 0130 00" for i in range(300)], "like an identifier"),
        ("PassengerId", range(1, 301), "mark it as an identifier"),
        ("customer_no", RANDOM.permutation(10**6)[:300], "mark it as an identifier"),
        ("country", "US", "same value"),
        ("empty", np.nan, "only missing values"),
    ],
)
def test_identifiers_and_constants_are_dropped_unless_kept(name, column, reason):
    table, preparer = prepared(column, name=name)
    assert table.empty and reason in preparer.describe() and repr(name) in preparer.describe()
    assert list(prepared(column, name=name, keep=name.upper())[0]) == [name]


@pytest.mark.parametrize("name", ["year", "paid", "humid"])
def test_distinct_whole_numbers_stay_under_another_name(name):
    assert list(prepared(range(1700, 2000), name=name)[0]) == [name]


@pytest.mark.parametrize("as_text", [False, True])
def test_dates_give_the_parts_that_come_round_again(as_text):
    days = pd.date_range("2024-02-29", periods=300)
    table, _ = prepared(days.strftime("%Y-%m-%d") if as_text else days)
    assert list(table) == ["it", "it (day)", "it (weekday)"]
    assert table.iloc[0].tolist() == [pd.Timestamp("2024-02-29"), 29, 4]


def test_rare_and_unseen_values_share_a_group():
    towns = ["Leeds"] * 100 + ["York"] * 60 + [f"hamlet{i // 1}" for i in range(140)]
    table, preparer = prepared(towns)
    assert table["it"].value_counts().to_dict() == {"(rare)": 140, "Leeds": 100, "York": 60}
    new = preparer.transform(pd.DataFrame({"noise": 0.0, "it": ["york", "Hull", None]}))
    assert new["it"].tolist()[:2] == ["York", "(rare)"] and pd.isna(new["it"][2])


def test_free_text_gives_its_length_and_only_the_words_that_tell():
    filler = ["the", "parcel", "came", "today", "and", "it", "was", "a", "box", "of", "things"]
    notes = [" ".join(RANDOM.choice(filler, 8)) + " Refund!" * (x == "small") for x in y]
    table, _ = prepared(notes)
    assert list(table) == ["it (length)", "it (has refund)"]
    assert table["it (length)"].tolist() == list(map(len, notes))
    assert table["it (has refund)"].eq(y == "small").all()


def test_numbers_that_a_blank_kept_as_text_are_numbers_again():
    table, _ = prepared([" ", *(f"{i}.5" for i in range(299))])
    assert np.isnan(table["it"][0]) and table["it"][3] == 2.5


def test_dropped_identifiers_stay_out_of_the_model_file(tmp_path):
    import zipfile

    _, preparer = prepared([f"secret-{i}" for i in range(300)])
    sg.save(preparer, tmp_path / "preparer.sg")
    with zipfile.ZipFile(tmp_path / "preparer.sg") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"noise" in content and b"secret" not in content


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "size", "drop": "size"}, "both keep and drop"),
        ({"text": "size"}, "is not categorical"),
        ({"drop": list(X)}, "every column"),
        ({"keep": "sise"}, "Did you mean 'size'"),
    ],
)
def test_bad_overrides_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        sg.TablePreparer(**options).fit(X, y)


def test_times_become_hours_however_they_are_spelled():
    minutes = RANDOM.permutation(1440)[:300]
    table, preparer = prepared([f"{minute // 60:02}:{minute % 60:02}" for minute in minutes])
    np.testing.assert_allclose(table["it"], minutes / 60)
    new = X[:6].assign(it=["2:30 PM", "12:15am", "12:00 p.m.", "7:00:36", "noon", None])
    np.testing.assert_allclose(
        preparer.transform(new)["it"], [14.5, 0.25, 12, 7.01, np.nan, np.nan]
    )


def test_a_numbered_identifier_with_a_few_rows_a_value_is_dropped():
    patients = np.repeat(np.random.default_rng(0).permutation(10**6)[:100], 3)
    for name in ("patient_nbr", "customerID", "household no"):
        assert "with a few rows each" in prepared(patients, name=name)[1].describe()
    for name, column in [("income", patients), ("ward_id", patients % 12)]:
        assert prepared(column, name=name)[1].describe() == ""


@pytest.mark.parametrize("names", [["x", "empty", "id"], [0, 1, 2]])
def test_a_dropped_column_may_be_absent_or_of_another_kind(names):
    table = pd.DataFrame({"x": np.arange(30) % 7, "empty": np.nan, "id": 5}).set_axis(names, axis=1)
    preparer = sg.TablePreparer().fit(table)
    kept = names[0]
    for new in (pd.DataFrame({kept: [3]}), [{kept: 3}], [[3, "word", np.inf]]):
        assert np.asarray(preparer.transform(new)).tolist() == [[3]]


def test_an_option_may_name_a_column_by_its_number():
    table = pd.DataFrame({7: [1, 2], 8: [3, 4]})
    for name in (8, [8], "8", "x1"):
        assert sg.TablePreparer(drop=name).fit_transform(table).to_numpy().tolist() == [[1], [2]]


def test_codes_with_a_few_letters_stay_categories():
    codes = [f"{number}.8" for number in range(250, 400)] + ["V57", "E909"]
    frame = pd.DataFrame({"diagnosis": codes * 20})
    prepared = sg.TablePreparer().fit_transform(frame)
    assert prepared["diagnosis"].tolist() == codes * 20


def test_a_texts_length_does_not_show_how_far_a_serial_number_has_run():
    notes = pd.DataFrame({"it": [f"the case {n} is open" for n in range(5, 1200)]})
    lengths = sg.TablePreparer(text="it").fit_transform(notes)["it (length)"]
    assert set(lengths) == {len("the case 0 is open")}


@pytest.mark.parametrize(
    ("name", "spelling", "tells", "options", "kept"),
    [
        ("desk", "d{}", True, {}, 220),
        ("desk", "d{}", False, {}, 20),
        ("desk", "d{}", True, {"thin_codes": False}, 20),
        ("desk", "d{}", True, {"min_frequency": 11}, 20),
        ("patient", "d{}", True, {}, 20),
        ("owner", "Mrs D{}", True, {}, 20),
        ("diagnosis", "E{}.9", True, {}, 220),
        ("login", "jsmith{}", True, {}, 20),
        ("contact", "j{}@example.org", True, {}, 20),
        ("mobile", "07700900{:03}", True, {}, 20),
        ("ip", "10.0.{}.1", True, {}, 20),
    ],
)
def test_codes_of_five_rows_are_kept_only_if_they_tell(name, spelling, tells, options, kept):
    values = np.arange(320).repeat([40] * 20 + [6] * 200 + [2] * 100)
    y = values % 2 if tells else np.random.default_rng(0).integers(2, size=len(values))
    X = pd.DataFrame({name: list(map(spelling.format, values))})
    prepared = sg.TablePreparer(max_words=0, **options).fit(X, y)
    assert f"and kept {kept}." in prepared.describe()
