"""AutoGluon on one practice table, as a line of JSON. It needs nothing of this project.

    PYTHON benchmarks/practice_peer.py TABLE.csv.gz [SECONDS]

It has its default preset, or with SECONDS its `best` preset and that time limit.
Install PyTorch's CPU build first, and then `autogluon.tabular[lightgbm,catboost,xgboost,fastai]`.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

DEFAULT_PRESET = {"time_limit": 180, "ag_args_fit": {"max_time_limit": 45}}


def split(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = pd.read_csv(path)
    is_test = np.arange(len(table)) % 4 == 0
    return table[~is_test], table[is_test]


def loss_of(answers: pd.DataFrame | pd.Series, truth: pd.Series) -> float:
    """The log loss of a frame with a column for each class, or the RMSE of a series."""
    if answers.ndim == 1:
        return float(np.sqrt(np.mean((answers.to_numpy() - truth.to_numpy()) ** 2)))
    is_truth = truth.to_numpy(object)[:, None] == answers.columns.to_numpy(object)
    return float(-np.log(np.maximum((answers.to_numpy() * is_truth).sum(axis=1), 1e-6)).mean())


def main(path: Path, seconds: int | None) -> None:
    from autogluon.tabular import TabularPredictor

    train, test = split(path)
    is_numeric, start = train["target"].dtype.kind in "if", time.process_time()
    effort = {"presets": "best", "time_limit": seconds} if seconds else DEFAULT_PRESET
    with tempfile.TemporaryDirectory() as folder:
        model = TabularPredictor(
            "target",
            problem_type="regression" if is_numeric else None,
            eval_metric="rmse" if is_numeric else "log_loss",
            path=folder,
            verbosity=0,
        ).fit(train, num_cpus=1, **effort)
        ask = model.predict if is_numeric else model.predict_proba
        loss = loss_of(ask(test.drop(columns="target")), test["target"])
    print(json.dumps({"loss": loss, "seconds": time.process_time() - start}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else None)
