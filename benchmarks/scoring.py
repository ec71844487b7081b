"""Scoring our models, and CatBoost, as the reference figures were scored."""

import time
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import secondguess as sg
from benchmarks.timing import timed


class CatBoost:
    """CatBoost on one thread, given words as words."""

    def __init__(self, **options: Any) -> None:
        from catboost import CatBoostClassifier

        self._model = CatBoostClassifier(
            thread_count=1, verbose=0, allow_writing_files=False, **options
        )

    def fit(self, X: pd.DataFrame, y: pd.Series) -> "CatBoost":
        self._words = X.select_dtypes(exclude="number").columns.tolist()
        self._model.fit(self._spell(X), np.asarray(y), cat_features=self._words)
        self.classes_ = self._model.classes_
        return self

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        return self._model.predict_proba(self._spell(X), thread_count=1)

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self._model.predict(self._spell(X), thread_count=1).ravel()

    def _spell(self, X: pd.DataFrame) -> pd.DataFrame:
        return X.astype(dict.fromkeys(self._words, object)).fillna(dict.fromkeys(self._words, ""))


def build(text: str, **catboost_options: Any) -> Any:
    return CatBoost(**catboost_options) if text == "catboost" else sg.make_model(text)


def score(
    model: Any, X: pd.DataFrame, y: pd.Series, X_test: pd.DataFrame, y_test: pd.Series
) -> dict[str, float]:
    """Accuracy in percent, log loss with p floored at 0.001, and CPU time on one thread."""
    with threadpool_limits(1):
        seconds, probabilities = timed(
            lambda: model.fit(X, y).predict_proba(X_test), clock=time.process_time
        )
    truth = np.asarray(y_test, dtype=object)
    of_truth = (probabilities * (truth[:, None] == model.classes_.astype(object))).sum(axis=1)
    return {
        "accuracy": 100 * float(np.mean(model.predict(X_test) == truth)),
        "log_loss": float(-np.log(np.maximum(of_truth, 0.001)).mean()),
        "cpu_seconds": seconds,
    }
