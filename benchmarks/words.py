"""``correct``, ``monitor`` and reasons on the tables of text.

    python -m benchmarks.words correct [TABLE...] [--embed]
    python -m benchmarks.words monitor
    python -m benchmarks.words reasons

The tables and their test rows are those of ``benchmarks.text``.
"""

import argparse
import codecs
import logging

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import secondguess as sg
from benchmarks.practice_peer import loss_of, split
from benchmarks.text import TABLES, loss_on, path_of
from benchmarks.timing import cpu_timed

LABELS, VENDOR_ROWS = 1500, 1000


def shuffled(table: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    train, test = split(path_of(table))
    return train.sample(frac=1, random_state=0), test


def longest_text(rows: pd.DataFrame) -> str:
    texts = rows.drop(columns="target").select_dtypes(exclude="number")
    return texts.apply(lambda column: column.str.len().mean()).idxmax()


def vendor(rows: pd.DataFrame, gives_classes: bool):
    """A model of one column's words. It gives a function that adds its predictions to a table."""
    name, is_numeric = longest_text(rows), rows["target"].dtype.kind == "f"
    model = make_pipeline(TfidfVectorizer(), Ridge() if is_numeric else LogisticRegression(C=10))
    model.fit(rows[name].fillna(""), rows["target"])

    def predictions(table: pd.DataFrame) -> pd.DataFrame:
        texts = table[name].fillna("")
        if is_numeric or gives_classes:
            return pd.DataFrame({"said": model.predict(texts)}, table.index)
        names = [f"p({label})" for label in model.classes_]
        return pd.DataFrame(model.predict_proba(texts), table.index, names)

    return predictions


def correcting(table: str, **options) -> list[dict]:
    """The vendor learned from other rows. Of a small table it gets a third."""
    train, test = shuffled(table)
    n_earlier = min(VENDOR_ROWS, len(train) // 3)
    labelled, is_numeric = train[n_earlier:][:LABELS], train["target"].dtype.kind == "f"
    options |= {"n_jobs": 1} | ({"loss": "squared"} if is_numeric else {})
    afresh, found = sg.train(labelled, "target", **options).model, []
    for form in ["numbers"] if is_numeric else ["classes", "probabilities"]:
        predictions = vendor(train[:n_earlier], form == "classes")
        said, rows = predictions(test), labelled.join(predictions(labelled))
        given = {"probabilities": list(said)} if form == "probabilities" else {"predicted": "said"}
        seconds, fix = cpu_timed(lambda: sg.correct(None, rows, "target", **given, **options))  # noqa: B023
        record = {"table": table, "given": form, "labels": len(rows), "seconds": seconds}
        if form != "classes":
            named = said["said"] if is_numeric else said.rename(columns=lambda x: x[2:-1])
            record["old loss"] = loss_of(named, test["target"])
        record["retrained loss"] = loss_on(afresh, test)
        record["corrected loss"] = loss_on(fix.model, test.join(said))
        if not is_numeric:
            old = said["said"] if form == "classes" else named.idxmax(axis=1)
            record["old right"] = (old == test["target"]).mean()
            record["retrained right"] = afresh.score(test, test["target"])
            record["corrected right"] = fix.model.score(test.join(said), test["target"])
        found.append(record)
    return found


def quick_model(rows: pd.DataFrame, **options):
    return sg.train(rows, "target", effort="quick", n_jobs=1, **options).model


def monitoring(n_models: int = 4, n_batches: int = 5, size: int = 1000) -> list[dict]:
    """Each model lacks 12 kinds of request. Of the other rows, 1,000 are the reference."""
    table, found = pd.read_csv(path_of("bank-requests")), []
    for seed in range(n_models):
        random = np.random.default_rng(seed)
        rows = table.sample(frac=1, random_state=random)
        is_new = rows["target"].isin(random.choice(rows["target"].unique(), 12, replace=False))
        usual, fresh = rows[~is_new], rows[is_new]
        model, reference, later = quick_model(usual[:2800]), usual[2800:3800], usual[3800:]
        foreign = later.assign(text=[codecs.encode(text, "rot13") for text in later["text"]])
        cases = [("unchanged", later, 0.0), ("a cipher", foreign, 0.02)]
        cases += [("new topics", fresh, share) for share in (0.05, 0.1, 0.2)]
        for (case, others, share), _ in ((x, n) for x in cases for n in range(n_batches)):
            n_others = round(share * size)
            parts = [(later, size - n_others), (others, n_others)]
            batch = pd.concat([x.sample(n, random_state=random) for x, n in parts])
            record = {"case": case, "share": share, "right": model.score(batch, batch["target"])}
            for name, given in [("file alone", None), ("with a reference", reference)]:
                watched = sg.monitor(model, batch[["text"]], reference=given, n_jobs=1)
                low, high = watched.intervals.get("accuracy", (np.nan, np.nan))
                record |= {name: watched.alarm, f"{name}: low": low, f"{name}: high": high}
                record[f"{name}: outside"] = record["right"] < low or record["right"] > high
            found.append(record)
    return found


def unchanged(table: str) -> dict:
    """The test rows, whole and in four parts, against the model's profile."""
    train, test = shuffled(table)
    model, X = quick_model(train[:3000]), test.drop(columns="target")
    parts = [X, *(X.sample(frac=1, random_state=0)[at::4] for at in range(4))]
    return {"table": table, "alarms of 5": sum(sg.monitor(model, x, n_jobs=1).alarm for x in parts)}


def reasons(table: str, size: int = 300, **options) -> dict:
    """The fall in the predicted class's chance, without the words named or as many others."""
    train, test = shuffled(table)
    model, name = quick_model(train[:2000], **options), longest_text(train)
    X, random = test.drop(columns="target").dropna()[:size], np.random.default_rng(0)
    seconds, found = cpu_timed(lambda: sg.predict(model, X, reasons=3, n_jobs=1))
    said = found.filter(like="reason").stack().dropna()
    said = said[said.str.match(f"{name} has ['\"]")].droplevel(1).str.removeprefix(f"{name} has")
    X, codes = X.loc[said.index], model.classes_.searchsorted(found["prediction"][said.index])
    texts, named = (x.str.lower().str.findall(r"\w+|[!?%$]") for x in (X[name], said))
    named = [set(x) & set(text) - {"and"} for x, text in zip(named, texts, strict=True)]
    others = [
        random.permutation(sorted(set(x)))[: len(y)] for x, y in zip(texts, named, strict=True)
    ]

    def chance(left_out) -> float:
        kept = [" ".join(x for x in a if x not in b) for a, b in zip(texts, left_out, strict=True)]
        return model.predict_proba(X.assign(**{name: kept}))[np.arange(len(X)), codes].mean()

    chances = map(chance, [[()] * len(X), named, others])
    record = {"table": table, "ms a row": 1000 * seconds / len(found)}
    return record | dict(zip(["whole", "without named", "without others"], chances, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["correct", "monitor", "reasons"])
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--embed", action="store_true")
    given = parser.parse_args()
    options = {"embed": True} if given.embed else {}
    logging.getLogger("secondguess").setLevel(logging.ERROR)

    def show(frame: pd.DataFrame) -> None:
        print(frame.round(3).to_string(index=False), flush=True)

    with threadpool_limits(1):
        if given.job == "correct":
            for table in given.tables or TABLES:
                show(pd.DataFrame(correcting(table, **options)))
        elif given.job == "monitor":
            show(pd.DataFrame(monitoring()).groupby(["share", "case"]).mean().reset_index())
            show(pd.DataFrame(map(unchanged, given.tables or TABLES)))
        else:
            show(pd.DataFrame(reasons(table, **options) for table in given.tables or TABLES[:2]))


if __name__ == "__main__":
    main()
