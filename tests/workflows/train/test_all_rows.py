"""``train`` on a table that it does not hold. Each promise is put to rows that are really new."""

import sqlite3
import tempfile
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from large_tables import QUICK, lower_limits, shop_rows
from support import require_onnx

import secondguess as sg
from secondguess.core.splitting.folds import Folds
from secondguess.io.databases import reading
from secondguess.io.sampling import sampling_keys
from secondguess.learners.boosted_trees import encodings
from secondguess.table import value_counts
from secondguess.table.encoding import encode
from secondguess.workflows.train import all_rows

N_ROWS = 20_000


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    lower_limits(monkeypatch)


@pytest.fixture
def train(tmp_path):
    def from_parquet(table, **options):
        table.to_parquet(tmp_path / "rows.parquet")
        return sg.train(tmp_path / "rows.parquet", "y", **QUICK | options)

    return from_parquet


def words(result):
    return " ".join(str(result).split())


def assert_comes_true(trained, new, metric="log_loss", **options):
    """Within one and a half times the interval, since there are many such tests."""
    found, promised = sg.evaluate(trained.model, new, **options).scores[metric], trained.scores
    low, high = trained.intervals[metric]
    assert abs(found - promised[metric]) < 0.75 * (high - low), (found, promised[metric])
    assert "Boosted trees learned from all" in words(trained)
    return found


@pytest.mark.parametrize(
    ("kind", "loss", "metric"),
    [
        ("classes", None, "log_loss"),
        ("three", None, "log_loss"),
        ("numbers", None, "rmse"),
        ("amounts", 0.8, "pinball_loss"),
    ],
)
def test_all_rows_beat_their_sample_as_promised(train, kind, loss, metric):
    table, new = shop_rows(N_ROWS, 1, kind), shop_rows(N_ROWS, 2, kind)
    trained, of_sample = train(table, loss=loss), train(table, loss=loss, sample=2000)
    found = assert_comes_true(trained, new, metric)
    assert found < 0.97 * sg.evaluate(of_sample.model, new).scores[metric]
    assert trained.model.n_training_rows_ == N_ROWS


@pytest.mark.parametrize(
    ("kind", "sample"), [("classes", 500), ("classes", 2000), ("numbers", 900)]
)
def test_the_pool_gives_the_outputs_that_were_scored(train, monkeypatch, kind, sample):
    """The two-level mixture that is scored is stored as one level."""
    lower_limits(monkeypatch, sample)
    add_member, checked = all_rows.add_member, []

    def checking(pool, task, examples, folds, member, pooled):
        pooled = pool._pooled(examples.table)  # In-sample, and so of a weight that shows.
        own = member[1]._outputs_encoded(examples.table)
        joining = add_member(pool, task, examples, folds, (*member[:2], own), pooled)
        checked.append((len(pool.members_), joining(pooled, own), pool._pooled(examples.table)))
        return joining

    monkeypatch.setattr(all_rows, "add_member", checking)
    members = ["nb", "linear_discriminant"] if kind == "classes" else ["ridge", "laplace"]
    monkeypatch.setattr("secondguess.workflows.train.training_rows._can_boost", lambda _: True)
    monkeypatch.setattr("secondguess.ensembles.auto.roster.NEGLIGIBLE_SHARE", -1)
    train(shop_rows(2 * sample + 200, 1, kind), members=members)
    ((n_members, scored, stored),) = checked
    assert n_members == 3 and np.allclose(scored, stored, atol=2e-3)


def test_a_huge_table_is_grown_once_and_its_model_is_like_any_other(train, monkeypatch, tmp_path):
    monkeypatch.setattr(all_rows, "_REFIT_SHARE", 0.2)
    monkeypatch.setattr(tempfile, "tempdir", str(spill := tmp_path / "spill"))
    spill.mkdir()
    table, new = shop_rows(N_ROWS, 1), shop_rows(300, 2)
    trained = train(table, output=tmp_path / "model.sg", threshold="f1")
    assert "all 20,000 rows, less 2,000 that were held out" in words(trained)
    assert not list(spill.iterdir())
    model = sg.load(tmp_path / "model.sg")
    assert f"{trained.scores['log_loss']:.3f}, out of fold" in model.describe()
    assert np.array_equal(model.predict_proba(new), trained.model.predict_proba(new))
    assert "trained on about" in words(sg.evaluate(model, table[-5000:]))
    assert not sg.monitor(model, new).alarm
    assert sg.predict(model, new[:3], reasons=1, coverage=0.9).notna().any().all()
    assert train(table, n_jobs=2, threshold="f1").scores == trained.scores
    require_onnx()
    sg.export(model, tmp_path / "model.onnx")


def folder(table, path):
    table.assign(part=np.arange(len(table)) % 3).to_parquet(path / "rows", partition_cols=["part"])
    return path / "rows", {"drop": "part"}


def csv(table, path):
    table.to_csv(path / "rows.csv", index=False, sep=";", decimal=",")
    return path / "rows.csv", {}


def query(table, path):
    with closing(sqlite3.connect(path / "rows.db")) as database:
        table.to_sql("rows", database, index=False)
    return path / "rows.db", {"query": "select * from rows order by random()"}


def dask_frame(table, path):
    return pytest.importorskip("dask.dataframe").from_pandas(table, npartitions=4), {}


@pytest.mark.parametrize("door", [folder, csv, query, dask_frame])
def test_every_door_gives_all_rows_that_have_a_target(door, tmp_path):
    table = shop_rows(10_000, 1).assign(id=lambda x: [f"c{row}" for row in x.index])
    table.loc[::10, "y"] = None
    source, options = door(table, tmp_path)
    trained = sg.train(source, "y", **QUICK, **options)
    assert "from all 9,000 rows" in words(trained)
    assert_comes_true(trained, shop_rows(N_ROWS, 2))


@pytest.mark.parametrize("n_rows", [300, 6000])
def test_a_query_is_run_once(n_rows, tmp_path, monkeypatch):
    source, options = query(shop_rows(n_rows, 1), tmp_path)
    statement, runs = reading.statement, []
    monkeypatch.setattr(reading, "statement", lambda *x: runs.append(x) or statement(*x))
    monkeypatch.setattr(reading, "CELLS_AT_ONCE", 5000)
    assert sg.train(source, "y", **QUICK, **options).model.n_training_rows_ == n_rows
    assert len(runs) == 1


def test_finding_a_files_size_does_not_settle_its_columns(tmp_path, monkeypatch):
    """All rows say that these are codes, but the first batch has only numbers."""
    monkeypatch.setattr("secondguess.io.sources.PIECE_SIZE", 2**13)
    table = shop_rows(1000, 1).assign(code=lambda x: [f"{'V' * (i > 900)}{i % 9}" for i in x.index])
    table.to_csv(tmp_path / "rows.csv", index=False)
    assert "V3" in sg.train(tmp_path / "rows.csv", "y", model="logistic").model.schema_[-1].values


def sales(seed, n_items):
    """Only all rows show the items' effects. A tenth of the rows have an item of their own."""
    random = np.random.default_rng(seed)
    item, a = random.integers(0, n_items, N_ROWS), random.normal(size=N_ROWS)
    effects = 2 * np.random.default_rng(0).normal(size=n_items)
    names = [f"i{x}" if row % 10 else f"own{seed}-{row}" for row, x in enumerate(item)]
    return pd.DataFrame(
        {"a": a, "item": names, "y": a + effects[item] + random.normal(size=N_ROWS)}
    )


def test_categories_that_are_rare_only_in_the_sample_are_learned(train, monkeypatch):
    lower_limits(monkeypatch, 1000)
    trained = train(table := sales(1, 400))
    counts = table["item"].value_counts()
    assert set(trained.model.schema_[1].values) == set(counts.index[counts >= 10])
    assert assert_comes_true(trained, sales(2, 400), "rmse") < 1.3  # Without the item, 2.2.


def test_a_few_rare_categories_are_all_kept_as_in_memory(train, monkeypatch):
    lower_limits(monkeypatch, 500)
    monkeypatch.setattr("secondguess.io.sampling.MAX_VALUES", 100)
    table = sales(1, 300)[:5000][lambda x: ~x["item"].str.startswith("own")]
    assert set(train(table).model.schema_[1].values) == set(table["item"])


def test_values_are_counted_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(value_counts, "_MOST_VALUES", 50)
    monkeypatch.setattr(value_counts, "_MANY_VALUES", 20)
    tail = np.random.default_rng(0).zipf(1.3, 5000).astype(str)
    table = encode(pd.DataFrame({"tail": tail, "id": np.arange(5000).astype(str)}))
    counts = value_counts.ValueCounts()
    for start in range(0, 5000, 500):
        (part := value_counts.ValueCounts()).add(table.take(slice(start, start + 500)))
        counts.merge(part)
    found, true = counts.common(table.schema[0], 10), pd.Series(tail).value_counts()
    assert set(true.index[true >= 40]) <= set(found.column.values)
    assert (found.counts <= true[list(found.column.values)]).all()
    assert len(counts.counts["tail"]) <= 100 and not counts.counts["id"]


def people(n_people, n_each, seed):
    """Their features tell them apart, and most of the target is their own."""
    random = np.random.default_rng(seed)
    who = random.permutation(np.repeat(np.arange(n_people), n_each))
    traits = pd.DataFrame(random.normal(size=(n_people, 3))[who], columns=["a", "b", "c"])
    noise = random.normal(size=len(who))
    y = traits["a"] + 2 * np.sin(3 * noise) + 2 * random.normal(size=n_people)[who]
    y += random.normal(size=len(who))  # Or boosting would never stop gaining.
    return traits.assign(noise=noise, who=[f"p{seed}-{x}" for x in who], y=y)


@pytest.mark.parametrize("groups", ["who", None])
def test_groups_stay_apart_whether_given_or_found(train, groups):
    table = people(400, 40, 1)
    trained = train(table[:14_000], groups=groups)
    assert "with a new 'who'" in words(trained) and " fit" in words(trained)
    assert_comes_true(trained, people(5000, 2, 2), "rmse")
    if groups is None:  # Then the model is also for those who come back, and knows them.
        found, second = sg.evaluate(trained.model, table[14_000:]).scores, trained._hopeful.card
        assert 1.2 > found["rmse"] == pytest.approx(second.scores[second.lead], rel=0.06)


def test_copies_that_the_sample_does_not_show_are_held_out_too(train, monkeypatch):
    lower_limits(monkeypatch, 500)
    monkeypatch.setattr(all_rows, "_REFIT_SHARE", 0.2)
    table = shop_rows(15_000, 1, "numbers")
    trained = train(pd.concat([table, table]))
    held = int(words(trained).partition("less ")[2].split()[0].replace(",", ""))
    assert 970 <= held <= 1000


def test_rows_that_repeat_by_nature_are_learned_from(train):
    def rows(seed):
        X = pd.DataFrame(np.random.default_rng(seed).integers(0, 4, (N_ROWS, 5))).add_prefix("x")
        chances = np.where(X.prod(axis=1) % 3, 0.8, 0.2)
        return X.assign(y=np.random.default_rng(seed + 9).random(N_ROWS) < chances)

    trained = train(rows(1))
    assert "first fit, on 18,000 rows" in words(trained)
    assert_comes_true(trained, rows(2))


def days(first, last, seed):
    """Each day has an effect of its own, which a model that saw some of its rows would know."""
    table = shop_rows((last - first) * 50, seed, "numbers")
    day = np.random.default_rng(seed).integers(first, last, len(table))
    y = table["y"] + np.random.default_rng(5).normal(size=700)[day]
    return table.assign(y=y, day=pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D"))


@pytest.mark.parametrize("drop", [None, "day"])
def test_scores_in_time_are_of_later_rows_and_the_model_has_the_latest(train, drop):
    table = days(0, 400, 1)
    trained = train(table, time="day", gap="30d", drop=drop)
    start = pd.Timestamp(trained.periods["start"].max())
    n_known = (table["day"] <= start - pd.Timedelta("30D")).sum()
    assert f"on up to {n_known:,} rows" in words(trained) and len(trained.periods) == 3
    assert_comes_true(trained, days(430, 700, 2), "rmse")


def test_the_last_shock_is_not_taken_to_last_but_a_trend_is(train):
    def weeks(first, last, slope):
        table = shop_rows((last - first) * 300, first, "numbers")
        week = np.sort(np.random.default_rng(first).integers(first, last, len(table)))
        shocks = np.random.default_rng(1).normal(size=last)
        shocks[59] = 3
        return table.assign(week=week, y=table["y"] + shocks[week] + slope * week)

    for slope, low, high in [(0, -1, 1), (0.3, 17, 24)]:
        trained, new = train(weeks(0, 60, slope), time="week"), weeks(60, 70, 0)
        assert ("do without 'week'" in words(trained)) == (not slope)
        assert low < trained.model.predict(new).mean() < high


def test_groups_and_time_hold_together(train):
    def visits(seed):
        table = people(400, 40, seed)
        return table.assign(week=np.random.default_rng(seed).integers(0, 60, len(table)))

    trained = train(visits(1), groups="who", time="week")
    assert "later rows with a new 'who'" in words(trained)
    assert_comes_true(trained, people(5000, 2, 2).assign(week=61), "rmse")


def test_weights_shape_the_trees(train):
    table = shop_rows(N_ROWS, 1, "numbers")
    is_noise = np.arange(N_ROWS) % 2 == 0
    table = table.assign(y=table["y"] + 10 * is_noise, w=np.where(is_noise, 1e-4, 1))
    table.loc[:999, "w"] = 0
    trained = train(table, sample_weight="w")
    assert "all 19,000 rows that have a weight" in words(trained)
    assert assert_comes_true(trained, shop_rows(N_ROWS, 2, "numbers"), "rmse") < 1.5


def test_constraints_hold_even_against_the_data(train):
    trained = train(shop_rows(N_ROWS, 1), monotone={"a": 1, "b": -1}, positive="yes")
    assert_comes_true(trained, new := shop_rows(N_ROWS, 2))
    for column, sign in [("a", 1), ("b", -1)]:
        moved = (new[:200].assign(**{column: x}) for x in np.linspace(-3, 3, 15))
        chances = [trained.model.predict_proba(rows)[:, 1] for rows in moved]
        assert (sign * np.diff(chances, axis=0) >= -1e-12).all()


def test_rates_are_learned_for_an_exposure(train):
    def policies(seed):
        table, random = shop_rows(N_ROWS, seed, "amounts"), np.random.default_rng(seed)
        years = random.uniform(0, 30, N_ROWS).round()
        return table.assign(years=years, y=random.poisson(table["y"] * years / 50))

    trained, new = train(policies(1), exposure="years"), policies(2)
    assert_comes_true(trained, new, "poisson_deviance")
    assert trained.model.predict(new).sum() == pytest.approx(new["y"].sum(), rel=0.06)


def reviews(seed):
    table, random = shop_rows(12_000, seed, "numbers"), np.random.default_rng(seed)
    chosen = random.integers(0, 150, (len(table), 5))
    texts = [" ".join(f"word{x}" for x in row) for row in chosen]
    return table.assign(note=texts, y=table["y"] + (chosen < 30).sum(axis=1))


def test_text_is_learned_from_the_sample_and_flatters_nothing(train):
    trained = train(reviews(1), ngrams="words")
    assert "Text was learned from the sample alone" in words(trained)
    assert_comes_true(trained, new := reviews(2)[:4000], "rmse")
    assert sg.evaluate(trained.model, new.assign(note=new["note"][::-1].array)).scores["rmse"] > (
        1.05 * trained.scores["rmse"]
    )


def test_what_cannot_learn_from_all_rows_says_so(train, monkeypatch, tmp_path):
    table = shop_rows(6000, 1, "numbers")
    found = train(table, loss=0.5, monotone={"a": 1})
    assert "2,000 rows drawn at random, of 6,000, since boosting on all rows cannot" in words(found)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=400_000))
    found = train(table, model="linear", effort=None, members=None)
    assert "500 rows drawn at random, of 6,000" in words(found)
    assert "of 6,000 rows, as many as memory holds" in words(train(table))
    shops = sg.Related(pd.DataFrame({"shop": ["shop 1"], "size": [1]}), on="shop")
    with pytest.raises(sg.DataError, match="Related tables are joined to all rows in memory"):
        train(table, related={"shops": shops})


def test_what_the_sample_misses_of_a_target_is_not_said_of_the_table(train, caplog):
    table = shop_rows(6000, 1)
    by_key = np.argsort(sampling_keys(0, len(table)))
    missed, drawn = (table.index.isin(rows) for rows in (by_key[-20:], by_key[:3]))
    with pytest.raises(sg.DataError, match="drawn from 6,000, has no 'yes', which leaves one"):
        train(table.assign(y=np.where(missed, "yes", "no")))
    with pytest.raises(sg.DataError, match="drawn from 6,000, has only 0 for 'y'"):
        train(table.assign(y=missed * 2.5))
    y = np.select([missed, drawn], ["odd", "yes"], "no")
    assert list(train(table.assign(y=y)).model.classes_) == ["no", "yes"]
    assert "has no 'odd', which the model will never predict" in caplog.text
    assert "has only 3 rows of 'yes', too few to trust the scores" in caplog.text


@pytest.mark.parametrize("forward", [False, True])
def test_encodings_from_sums_are_those_from_rows(forward):
    random = np.random.default_rng(0)
    keys, fold_of, y = random.integers(0, 40, 600), np.arange(600) // 60, random.normal(size=600)
    folds = Folds(fold_of.astype(np.int32) - forward, forward)
    examples = SimpleNamespace(weights=np.ones(600))
    expected, held_out = encodings.fit_target_encoding(keys, examples, y[:, None], folds)
    sums = np.zeros((10, 40, 3))
    np.add.at(sums, (fold_of, keys), np.column_stack([np.ones((600, 2)), y - y.mean()]))
    found, lookup = encodings.encoding_from_sums(sums, forward)
    assert np.allclose(found.of(keys), expected.of(keys))
    assert np.allclose(lookup[fold_of, keys], held_out)
