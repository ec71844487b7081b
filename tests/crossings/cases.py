"""What is crossed: a table of awkward cells, the kinds of model, the doors and the workflows.

To add one, give it a line in MODELS, DOORS, WORKFLOWS or SHIPPING. A crossing that cannot work
goes in REFUSALS, with the reason that the user is given.

The other files here do the same for text, related tables, rates and large tables.
"""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from unittest.mock import patch

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import postgres
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from support import COLUMN_LIST, require_onnx
from workflows.serve.calls import call, scraped, serving_in_thread, wait_until

import secondguess as sg
from secondguess.cli.main import run
from secondguess.workflows.mlflow import _load_pyfunc
from secondguess.workflows.serve import reloading, shadow
from secondguess.workflows.serve.bodies import Options
from secondguess.workflows.serve.predictor import Predictor

TARGETS = ["classes", "numbers"]
NUMBERS, WORDS = ["size (m²)", "visits", "store", "member"], ["shop", "code"]


def awkward_table(target, seed, n_rows=120, shift=0):
    """Gaps, whole numbers, truths, accents, codes, dates and an identifier."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "id": [f"c{seed}-{row}" for row in range(n_rows)],
            "size (m²)": random.normal(1000, 300, n_rows).round(3),
            "visits": np.where(random.random(n_rows) < 0.1, np.nan, random.poisson(3, n_rows)),
            "store": random.integers(1, 5, n_rows),
            "member": random.random(n_rows) < 0.4,
            "shop": random.choice(np.array(["café", "東京", "a, b", None], object), n_rows),
            "code": random.choice(["007", "7", "V57"], n_rows),
            "day": pd.Timestamp("2021-01-01")
            + pd.to_timedelta(random.integers(0, 900, n_rows), "D"),
        }
    )
    X.loc[::17, "size (m²)"] = np.nan
    score = X["size (m²)"].fillna(1000) / 200 + 2 * (X["store"] == 2) + 2 * (X["shop"] == "café")
    score += 1.0 * X["member"] - (X["code"] == "007") + random.normal(0, 0.5, n_rows) + shift
    return X.assign(y=score.round(3) if target == "numbers" else np.where(score > 6, "yes", "no"))


@cache
def rows(target, part):
    """The world has changed by the time of the new rows, so that there is something to correct."""
    seed = ["training", "reference", "new"].index(part)
    return awkward_table(target, seed, 200 if part == "training" else 120, 1.5 * (part == "new"))


@dataclass
class Case:
    """``truth`` is what the user's own call gives: numbers, or the probability of "yes"."""

    model: Any
    truth: Any
    is_ours: bool = False
    options: dict = field(default_factory=dict)

    def table(self, frame):
        return frame.assign(said=self.truth(frame).round(9)) if self.model is None else frame


def _own_call(model, prepare=lambda X: X):
    if hasattr(model, "predict_proba"):
        return lambda X: model.predict_proba(prepare(X))[:, 1]
    return lambda X: model.predict(prepare(X))


def _xy(target):
    return rows(target, "training").drop(columns="y"), rows(target, "training")["y"]


def _ours(model, given=None):
    return Case(model if given is None else given, _own_call(model), is_ours=True)


def estimator(target, folder):
    X, y = _xy(target)
    model = sg.LinearRegressor() if target == "numbers" else sg.LogisticClassifier()
    return _ours(model.fit(X.drop(columns="id"), y))


def trained_file(target, folder):
    """From a file that is spelled otherwise than most of the doors."""
    source, path = semicolons(rows(target, "training"), folder / "training"), folder / "auto.sg"
    return _ours(sg.train(source, "y", effort="quick", output=path, n_jobs=1).model, path)


def corrected(target, folder):
    labelled = awkward_table(target, 9, shift=-1.5)
    return _ours(sg.correct(estimator(target, folder).model, labelled, "y", effort="quick").model)


def _as_text(frame):
    """It tells 2 from 2.0, so a wrong type changes the prediction."""
    return frame.map(lambda cell: "" if pd.isna(cell) else str(cell))


def _months(frame):
    return frame.apply(lambda column: column.dt.month)


def _pipeline(target):
    as_text = make_pipeline(FunctionTransformer(_as_text), OneHotEncoder(handle_unknown="ignore"))
    columns = make_column_transformer(
        (SimpleImputer(), ["size (m²)", "visits"]),
        (as_text, ["store", "member", *WORDS]),
        (FunctionTransformer(_months), ["day"]),
    )
    last = Ridge() if target == "numbers" else LogisticRegression(solver="newton-cholesky")
    return make_pipeline(columns, last)


def pipeline(target, folder):
    model = _pipeline(target).fit(*_xy(target))
    return Case(model, _own_call(model))


def search(target, folder):
    grid = {"columntransformer__simpleimputer__strategy": ["mean", "median"]}
    model = GridSearchCV(_pipeline(target), grid, cv=2).fit(*_xy(target))
    return Case(model, _own_call(model))


def _for_boosting(X):
    return X[NUMBERS + WORDS].astype(dict.fromkeys(WORDS, "category"))


def _coded(target):
    X, y = _xy(target)
    return _for_boosting(X), y if target == "numbers" else (y == "yes").astype(int)


def lightgbm_estimator(target, folder):
    kind = lightgbm.LGBMRegressor if target == "numbers" else lightgbm.LGBMClassifier
    X, y = _xy(target)
    model = kind(n_estimators=15, min_data_per_group=5, verbose=-1, n_jobs=1)
    return Case(model.fit(_for_boosting(X), y), _own_call(model, _for_boosting))


def lightgbm_booster(target, folder):
    options = {"objective": "l2" if target == "numbers" else "binary", "min_data_per_group": 5}
    model = lightgbm.train(options | {"verbose": -1}, lightgbm.Dataset(*_coded(target)), 15)
    return Case(model, _own_call(model, _for_boosting))


def xgboost_booster(target, folder):
    pytest.importorskip("xgboost", "3.1")  # An older one's models with categories are refused.
    options = {"objective": "reg:squarederror" if target == "numbers" else "binary:logistic"}
    data = xgboost.DMatrix(*_coded(target), enable_categorical=True)
    model = xgboost.train(options | {"max_depth": 3, "nthread": 1}, data, 8)
    return Case(
        model, lambda X: model.predict(xgboost.DMatrix(_for_boosting(X), enable_categorical=True))
    )


def catboost_estimator(target, folder):
    """It takes integers as categories, and refuses them as floats."""
    catboost = pytest.importorskip("catboost")
    kind = catboost.CatBoostRegressor if target == "numbers" else catboost.CatBoostClassifier
    X, y = _xy(target)
    names, options = [*NUMBERS, "code"], {"verbose": 0, "allow_writing_files": False}
    model = kind(iterations=20, depth=3, cat_features=["store", "code"], thread_count=1, **options)
    return Case(model.fit(X[names], y), _own_call(model, lambda X: X[names]))


def columns(target, folder):
    options = {"predicted": "said"} if target == "numbers" else {"probabilities": {"yes": "said"}}
    return Case(None, pipeline(target, folder).truth, options=options)


MODELS = [
    *(estimator, trained_file, corrected, pipeline, search),
    *(lightgbm_estimator, lightgbm_booster, xgboost_booster, catboost_estimator, columns),
]


def frame(table, path):
    return table


def polars(table, path):
    return pl.from_pandas(table)


def dicts(table, path):
    return table.astype(object).where(table.notna(), None).to_dict("records")


def csv(table, path):
    table.to_csv(path := path.with_suffix(".csv"), index=False)
    return path


def semicolons(table, path, **options):
    options |= {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y", "na_rep": "?"}
    table.to_csv(path := path.with_suffix(".csv"), index=False, **options)
    return path


def parquet(table, path):
    table.to_parquet(path := path.with_suffix(".parquet"))
    return path


def json_lines(table, path):
    lines = (json.dumps(row, default=str) for row in dicts(table, path))
    (path := path.with_suffix(".jsonl")).write_text("\n".join(lines))
    return path


def workbook(table, path):
    table.to_excel(path := path.with_suffix(".xlsx"), index=False, engine="xlsxwriter")
    return path


def sqlite(table, path):
    with closing(sqlite3.connect(path := path.with_suffix(".db"))) as database:
        table.to_sql(
            "rows", database, if_exists="replace", index=False, dtype={"member": "BOOLEAN"}
        )
    return path


def postgresql(table, path):
    import sqlalchemy as sa

    engine = sa.create_engine(
        "postgresql+psycopg://", creator=postgres.connect, poolclass=sa.NullPool
    )
    types = {"size (m²)": sa.Numeric(8, 3)}
    table.to_sql(path.name, engine, if_exists="replace", index=False, dtype=types)
    return f"{postgres.address()}#{path.name}"


def blanks(table, path):
    return parquet(table.fillna({"shop": ""}), path)


def pandas_text(table, path):
    """What pandas makes of a file that it does not fully understand.

    It has four decimals, since 843,175 is refused unless training had decimal commas.
    """
    text = {"sep": ";", "dtype": {"code": str}, "keep_default_na": False}
    return pd.read_csv(semicolons(table, path, float_format="%.4f"), **text)


# The first is the one that the others must agree with.
DOORS = [frame, polars, dicts, csv, semicolons, parquet, json_lines, workbook]
# These change the cells, and another library's model gets its cells as they are.
RESPELLING_DOORS = [blanks, pandas_text]
DATABASE_DOORS = [sqlite, *[postgresql] * bool(postgres.HAS_POSTGRES or os.environ.get("CI"))]
# To save time, only one model for each way of taking cells meets the databases.
WITH_DATABASES = [trained_file, pipeline, columns]
# Those three meet every door in every workflow. In the slow workflows, the others meet these.
FEW_DOORS = [frame, semicolons, dicts, parquet]


def _reference(case, old):
    return {} if case.is_ours else {"reference": old}


def predict(case, new, old):
    found = sg.predict(case.model, new)
    if "confidence" not in found:
        return {"prediction": found["prediction"].tolist()}
    is_yes = found["prediction"].isin(["yes", 1])
    return {"prediction": found["confidence"].where(is_yes, 1 - found["confidence"]).tolist()}


def evaluate(case, new, old):
    return sg.evaluate(case.model, new, "y", **case.options).scores


def explain(case, new, old):
    options = {"samples": 2, "n_jobs": 1} | _reference(case, old)
    found = sg.explain(case.model, new, **options)
    return {name: effects.tolist() for name, effects in found.effects.items()}


def card(case, new, old):
    """And the reasons, in the user's words."""
    options = {"samples": 2, "n_jobs": 1, "by": "member"} | _reference(case, old)
    wording = {"reason_groups": {"The place": ["store", "code"]}, "not_reasons": "size*"}
    found = sg.explain(case.model, new, "y", **options, **wording)
    reasons = found.reasons(1)["reason 1"].dropna()
    assert reasons.str.startswith("The place").any()
    assert not reasons.str.match("size|store|code").any()
    return {chapter.title: list(chapter.paragraphs) for chapter in found._page().chapters}


def audit(case, new, old):
    """It is not printed, since that would fit a correction."""
    found = sg.audit(case.model, new, "y", **case.options)
    error = found.mae if np.isnan(found.error_rate) else found.error_rate
    return {"overall": error} | found.to_frame().to_dict("list")


def monitor(case, new, old):
    found = sg.monitor(case.model, new, "y", reference=old, **case.options)
    return {"alarm": found.alarm} | found.to_frame().to_dict("list")


def correct(case, new, old):
    found = sg.correct(case.model, new, "y", effort="quick", n_jobs=1, **case.options)
    assert found.fixed > found.broken
    return {"fixed": found.fixed} | predict(Case(found.model, None), old, None)


WORKFLOWS = [predict, evaluate, explain, audit, monitor, correct]
# These take the target from a table of its own too.
BY_KEY = [evaluate, audit, monitor, correct]


def sales():
    """Two shops whose codes differ by a zero, with a gap, and rows that have no target yet."""
    random, days = np.random.default_rng(0), pd.date_range("2021-01-01", periods=32)
    X = pd.DataFrame({"code": np.repeat(["007", "7"], 32), "day": np.tile(days, 2)})
    X["size (m²)"], X["member"] = random.uniform(5, 9, 64).round(3), random.random(64) < 0.4
    X["y"] = (50 + X.index // 32 * 40 - 2 * X["size (m²)"] + random.normal(size=64)).round(3)
    return X.assign(y=X["y"].where((X.index % 32 < 30) & (X.index != 9)))


def forecast(table):
    options = {"series": "code", "known": ["size (m²)", "member"], "horizon": 2, "n_jobs": 1}
    return sg.forecast(table, "y", **options).to_frame().to_dict("list")


def own_call(model, table, folder):
    return _own_call(model)(table)


def _of_yes(model, predicted):
    """From what ``predict`` gives."""
    return predicted[f"p({model.classes_[1]})" if hasattr(model, "classes_") else "prediction"]


def server(model, table, folder):
    rows = json.loads(json.dumps(dicts(table, folder), default=str))
    found = Predictor(model).predict(rows, Options(probabilities=hasattr(model, "classes_")))
    return _of_yes(model, pd.DataFrame([row.output for row in found]))


def promoted(model, table, folder):
    """As the shadow of a plain model, and then in its place, while the server runs."""
    has_classes, live, log = hasattr(model, "classes_"), folder / "live.sg", folder / "log.jsonl"
    body = json.dumps({"rows": dicts(table, folder), "probabilities": has_classes}, default=str)
    y = np.resize(model.classes_ if has_classes else [1.5, 2.5], len(table))
    plain = sg.NaiveBayesClassifier() if has_classes else sg.LinearRegressor()
    plain.fit(table.select_dtypes("number").iloc[:, :1], pd.Series(y, name=model.target_.name))
    sg.save(plain, live), sg.save(model, file := folder / "challenger.sg")
    log.unlink(missing_ok=True)
    with (
        patch.object(reloading, "POLL_SECONDS", 0.01),
        patch.object(shadow, "_PAUSE_SECONDS", 0.01),
        serving_in_thread(live, shadow=file, log=log, trusted=TRUSTED) as port,
    ):
        assert call(port, "/predict", body)[0] == 200
        wait_until(lambda: log.read_text().count("\n") == 2 * len(table))
        shadowed = sg.read_table(log).filter(like="shadow ").rename(columns=lambda x: x[7:])
        shutil.copy(file, live)
        wait_until(lambda: call(port, "/health")[1]["version"] == model.version_)
        replies, metrics = call(port, "/predict", body)[1], scraped(port)
    assert metrics["rows_total",] == 2 * len(table)
    assert metrics["model_info", "model", model.version_] == 1
    found = _of_yes(model, pd.DataFrame(replies["rows"]))
    np.testing.assert_allclose(_of_yes(model, shadowed), found, rtol=1e-5, atol=2e-6)
    return found


def cluster(model, table, folder):
    """Each partition goes to a worker, with the model."""
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    import dask.dataframe as dd

    options = {"probabilities": hasattr(model, "classes_")}
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, processes=False, **loopback) as workers,
        distributed.Client(workers, set_as_default=False) as client,
    ):
        partitions = dd.from_pandas(table.reset_index(drop=True), npartitions=2)
        return _of_yes(model, sg.predict(model, partitions, scheduler=client, **options))


def mlflow(model, table, folder):
    """Its server gives every cell of a CSV body as text."""
    sg.save(model, path := folder / "logged.sg")
    loaded = _load_pyfunc(str(path), {"trusted": TRUSTED})
    text = pd.read_csv(csv(table, folder / "rows"), dtype=object)
    return _of_yes(model, loaded.predict(text, {"probabilities": hasattr(model, "classes_")}))


def command(model, table, folder):
    sg.save(model, path := folder / "model.sg")
    flags = [*["--probabilities"] * hasattr(model, "classes_"), "-o", folder / "out.csv"]
    flags += TRUSTED_FLAGS
    assert run(list(map(str, ["predict", path, csv(table, folder / "rows"), *flags]))) == 0
    return _of_yes(model, pd.read_csv(folder / "out.csv"))


def database(model, table, folder):
    options = {"probabilities": hasattr(model, "classes_")}
    sg.predict(model, sqlite(table, folder / "shop"), output=f"{folder}/shop.db#scores", **options)
    with closing(sqlite3.connect(folder / "shop.db")) as written:
        return _of_yes(model, pd.read_sql("select * from scores", written))


def onnx(model, table, folder):
    require_onnx()
    import onnxruntime

    inputs = {}
    for x in sg.export(model, folder / "model.onnx").to_frame().itertuples():
        cells = table[x.column]
        if x.kind == "date":
            cells = (cells - pd.Timestamp(0)).dt.total_seconds()
        is_text = x.type == "string"
        inputs[x.input] = _as_text(cells).to_numpy(object) if is_text else cells.to_numpy(float)
    found = onnxruntime.InferenceSession(folder / "model.onnx").run(None, inputs)[-1]
    return found if found.ndim == 1 else found[:, 1]


# The ways in which a model of ours, or the correction of any other, is put to use.
SHIPPING = [own_call, server, promoted, cluster, mlflow, command, database, onnx]
TRUSTED = [f"{__name__}._as_text", f"{__name__}._months", "numpy.dtype", *COLUMN_LIST]
TRUSTED_FLAGS = [word for name in TRUSTED for word in ("--trusted", name)]

# By workflow, model and door, where None stands for any.
REFUSALS = {
    ("predict", "columns", None): "fitted model|predicted",
    ("explain", "columns", None): "fitted model|predicted",
    ("card", "columns", None): "fitted model|predicted",
    ("compare fitted", "columns", None): "either a model, or predictions",
    # They call methods of pandas, so the user's own call fails too.
    (None, "pipeline", "polars"): "cannot predict for these rows",
    (None, "search", "polars"): "cannot predict for these rows",
    # It would have to run the other library.
    **{("onnx", model.__name__, None): "cannot be exported" for model in MODELS[3:-1]},
}
