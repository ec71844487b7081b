"""Scoring our models, and CatBoost, as the reference figures were scored."""

from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import secondguess as sg
from benchmarks.timing import cpu_timed


class CatBoost:
    """CatBoost on one thread, given words as words."""

    def __init__(self, regression: bool = False, **options: Any) -> None:
        from catboost import CatBoostClassifier, CatBoostRegressor

        learner = CatBoostRegressor if regression else CatBoostClassifier
        self._model = learner(thread_count=1, verbose=0, allow_writing_files=False, **options)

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


def log_loss(truth: np.ndarray, probabilities: np.ndarray, classes: np.ndarray) -> float:
    """With p floored at 0.001."""
    of_truth = (probabilities * (truth[:, None] == classes)).sum(axis=1)
    return float(-np.log(of_truth.clip(0.001)).mean())


def score(
    model: Any, X: pd.DataFrame, y: pd.Series, X_test: pd.DataFrame, y_test: pd.Series
) -> dict[str, float]:
    """Accuracy in percent, log loss, and CPU time on one thread."""
    with threadpool_limits(1):
        seconds, probabilities = cpu_timed(lambda: model.fit(X, y).predict_proba(X_test))
    truth = np.asarray(y_test, dtype=object)
    return {
        "accuracy": 100 * float(np.mean(model.predict(X_test) == truth)),
        "log_loss": log_loss(truth, probabilities, model.classes_.astype(object)),
        "cpu_seconds": seconds,
    }
