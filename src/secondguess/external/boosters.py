"""LightGBM's, XGBoost's and CatBoost's models, which are kept in their libraries' own formats."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy.special import softmax

from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError

LIBRARIES = {"lightgbm": "LightGBM", "xgboost": "XGBoost", "catboost": "CatBoost"}
_BARE = ("Booster", "CatBoost")
_CATEGORIES = "\npandas_categorical:"
_FOR_CLASSES = ("binary", "multi", "Logloss", "CrossEntropy", "MultiClass", "Focal")


def library_of(model: Any) -> str | None:
    """The boosting library that its class, or a base of that, comes from."""
    modules = (kind.__module__.partition(".")[0] for kind in type(model).__mro__)
    return next((name for name in modules if name in LIBRARIES), None)


def is_bare(model: Any) -> bool:
    """Whether it is a booster without scikit-learn's interface."""
    return library_of(model) is not None and type(model).__name__ in _BARE


def is_only_its_booster(model: Any) -> bool:
    """Whether an estimator adds nothing to its trees that later rows could bring out."""
    library = type(model).__module__.partition(".")[0]
    if library == "xgboost":
        return bool(pd.isna(model.missing))
    if library == "catboost" and hasattr(model, "predict_proba"):
        return bool(model.get_probability_threshold() == 0.5)
    return library in LIBRARIES


def _without_objects(frame: pd.DataFrame) -> pd.DataFrame:
    """Numbers or truths with gaps may be objects, which LightGBM and XGBoost refuse."""
    frame = frame.copy(deep=False)
    for at in np.flatnonzero(frame.dtypes == np.dtype(object)).tolist():
        if infer_dtype(series := frame.iloc[:, at]) != "string":
            with suppress(TypeError, ValueError):
                frame.isetitem(at, series.astype(float).array)
    return frame


def _xgboost_texts(categories: dict[str, list[int]]) -> list[str]:
    """Blank unless all is ASCII, since XGBoost cuts other text in the wrong places."""
    text = bytes(x % 256 for x in categories.get("values", ()))
    spans = pairwise(categories.get("offsets", ()))
    return [text[start:end].decode() if text.isascii() else "" for start, end in spans]


@dataclass(frozen=True, eq=False)
class Booster:
    """``stops_early`` leaves out XGBoost's rounds after the best, as its estimators do."""

    library: str
    content: str | bytes
    stops_early: bool = False

    @classmethod
    def of(cls, model: Any) -> Self:
        """From a fitted estimator or booster. It predicts with that very object until saved."""
        library = library_of(model)
        if library == "lightgbm":
            inner = model if is_bare(model) else model.booster_
            booster = cls(library, inner.model_to_string())
        elif library == "xgboost":
            inner = model if is_bare(model) else model.get_booster()
            booster = cls(library, inner.save_raw("json").decode(), not is_bare(model))
        else:
            with TemporaryDirectory() as folder:
                model.save_model(str(path := Path(folder, "model")))
                content = path.read_bytes()
            booster, inner = cls("catboost", content), model
        vars(booster)["_model"] = inner
        return booster

    @cached_property
    def _model(self) -> Any:
        try:
            module = import_module(self.library)
        except ImportError:
            name = LIBRARIES[self.library]
            raise DataError(f"This model needs {name}. Run: pip install {self.library}") from None
        if self.library == "lightgbm":
            return module.Booster(model_str=self.content)
        if self.library == "xgboost":
            return module.Booster(model_file=bytearray(str(self.content), "utf-8"))
        return module.CatBoost().load_model(blob=self.content)

    def predict(self, X: Any) -> Floats:
        """Numbers, or probabilities, in the library's own shape."""
        model, name = self._model, self.objective[0]
        if isinstance(X, pd.DataFrame) and self.library != "catboost":
            X = _without_objects(X)
        if self.library == "lightgbm":
            return np.asarray(model.predict(X))
        if self.library == "catboost":
            link = "Exponent" if name in ("Poisson", "Tweedie") else "RawFormulaVal"
            return np.asarray(model.predict(X, "Probability" if self.classifies else link))
        self.check_version()
        rounds = int((self.stops_early and model.attr("best_iteration")) or -1) + 1
        rows = import_module("xgboost").DMatrix(X, enable_categorical=True)
        options = {"iteration_range": (0, rounds), "validate_features": False}
        if name == "multi:softmax":  # It would give only the class.
            return np.asarray(softmax(model.predict(rows, output_margin=True, **options), axis=1))
        return np.asarray(model.predict(rows, **options))

    def predict_proba(self, X: Any) -> Floats:
        given = self.predict(X).astype(np.float64)
        given = np.column_stack([1 - given, given]) if given.ndim == 1 else given
        is_whole = self.classifies or np.allclose(given.sum(axis=1), 1, atol=1e-3)
        if given.min() < 0 or not is_whole:
            raise DataError(
                "The Booster gives no probabilities. It needs a classifier's objective."
            )
        return given

    @property
    def classifies(self) -> bool:
        return self.objective[0].startswith(_FOR_CLASSES)

    @property
    def n_classes(self) -> int:
        """If it is taken for a classifier."""
        if self.library == "catboost":
            return max(len(self._model.classes_), 2)
        return max(int(self._found(r'num_class(?:=|":")(\d+)')), 2)

    @cached_property
    def objective(self) -> tuple[str, list[float]]:
        """Its name in the library, which is empty if it may be the user's own; and its quantiles,
        or its Tweedie power.
        """
        if self.library == "lightgbm":
            name = self._found(r"^objective=(.*)")
            option = "tweedie_variance_power" if name == "tweedie" else "alpha"
            levels = self._found(rf"^\[{option}: (.*)\]")
        elif self.library == "catboost":
            name, _, options = self._model.get_all_params()["loss_function"].partition(":")
            levels = "".join(re.findall(r"(?:alpha|variance_power)=([^;]*)", options)) or "0.5"
        else:
            learner = json.loads(self._model.save_config())["learner"]
            name, start = learner["objective"]["name"], learner["learner_model_param"]
            options = json.dumps(learner["objective"])
            levels = "".join(re.findall(r'(?:quantile_alpha|variance_power)": "(.*?)"', options))
            # A custom objective goes under the default's name, but never has its start estimated.
            is_estimated = start.get("boost_from_average") == "1"
            if name == "reg:squarederror" and (
                not is_estimated or start["base_score"].strip("[]") == "5E-1"
            ):
                name = ""
        return name, [float(f"{float(x):.6g}") for x in re.findall(r"[\d.][\d.eE-]*", levels)]

    @property
    def directions(self) -> list[int]:
        """Its monotone constraints, by position. XGBoost forgets them when it is saved."""
        if self.library == "catboost":
            found = self._model.get_all_params().get("monotone_constraints") or {}
            return [found.get(str(at), 0) for at in range(len(self.names))]
        text = self._found(r"^monotone_constraints=(.*)")
        if self.library == "xgboost":
            text = "".join(
                re.findall(r'"monotone_constraints":"(.*?)"', self._model.save_config())[:1]
            )
        return list(map(int, re.findall(r"-?\d", text)))

    @property
    def names(self) -> list[str]:
        """Of its columns. Those of an array have made-up ones."""
        if self.library == "xgboost":
            return self._model.feature_names or list(map(str, range(self._model.num_features())))
        is_lightgbm = self.library == "lightgbm"
        return list(self._model.feature_name() if is_lightgbm else self._model.feature_names_)

    def check_version(self) -> None:
        if self.library != "xgboost" or not self._categorical_positions():
            return
        version = import_module("xgboost").__version__
        if tuple(map(int, version.split(".")[:2])) < (3, 1):
            raise DataError(
                f"XGBoost {version} knows a category only by its position, so other rows would "
                "silently get wrong predictions. Train and predict with XGBoost 3.1 or later."
            )

    def with_categories(self, frame: pd.DataFrame) -> pd.DataFrame:
        """With categoricals where training had them, which a file or a dict cannot say."""
        is_text = [infer_dtype(x) in ("string", "categorical") for _, x in frame.items()]
        wanted: list[int] = []
        if self.library == "lightgbm" and (known := self._model.pandas_categorical):
            wanted = np.flatnonzero(is_text).tolist()
            if len(wanted) < len(known):
                wanted += self._categorical_positions()
        elif self.library == "xgboost" and re.search(r'"enc":\[\{', str(self.content)):
            wanted = self._categorical_positions()
        frame = frame.copy(deep=False)
        for at, (_, series) in enumerate(frame.items()):
            if at in wanted:
                is_whole = series.dtype.kind == "f" and (series.dropna() % 1 == 0).all()
                known = series.dropna().astype(np.int64) if is_whole else series
                frame.isetitem(at, series.astype(known.astype("category").dtype))
        return frame if self.library == "catboost" else _without_objects(frame)

    def categories(self, texts: set[str]) -> dict[int, list[Any]]:
        """Those of training, by position. CatBoost takes all as text, and keeps only hashes.

        LightGBM does not say where its ordered ones were, so columns of ``texts`` must tell.
        """
        positions = self._categorical_positions()
        if self.library == "xgboost":
            trees = json.loads(self.content)["learner"]["gradient_booster"].get("model", {})
            return dict(enumerate(map(_xgboost_texts, trees.get("cats", {}).get("enc", []))))
        if self.library == "lightgbm":
            known = self._model.pandas_categorical or []
            if len(known) > len(positions):
                positions = sorted(
                    {*positions, *(at for at, x in enumerate(self.names) if x in texts)}
                )
            return dict(zip(positions, known, strict=True)) if len(known) == len(positions) else {}
        return {at: [""] for at in positions}

    def without_unused_names(self, positions: list[int]) -> Self:
        """LightGBM lists every category of training, though they may be people.

        One that no split names goes the same way as an unknown one, so its name can go.
        ``positions`` are the frame's categoricals. An ordered one is split as a number instead.
        """
        known = (self._model.pandas_categorical or []) if self.library == "lightgbm" else []
        if not known or len(known) != len(positions):
            return self
        if not set(positions) <= set(self._categorical_positions()):
            return self
        used = set()
        nodes = [x["tree_structure"] for x in self._model.dump_model(-1)["tree_info"]]
        for node in nodes:
            nodes += [node[x] for x in ("left_child", "right_child") if x in node]
            if node.get("decision_type") == "==":
                used |= {(node["split_feature"], int(x)) for x in node["threshold"].split("||")}
        lists = [
            [
                x if (at, code) in used or not isinstance(x, str) else f"(unused {code})"
                for code, x in enumerate(labels)
            ]
            for at, labels in zip(positions, known, strict=True)
        ]
        trees = str(self.content).rpartition(_CATEGORIES)[0]
        return replace(self, content=f"{trees}{_CATEGORIES}{json.dumps(lists)}\n")

    def _categorical_positions(self) -> list[int]:
        if self.library == "lightgbm":
            listed = self._found(r"^\[categorical_feature: (.*)\]")
            return list(map(int, re.findall(r"\d+", listed)))
        if self.library == "xgboost":
            return [at for at, kind in enumerate(self._model.feature_types or ()) if kind == "c"]
        return list(self._model.get_cat_feature_indices())

    def _found(self, pattern: str) -> str:
        found = re.search(pattern, str(self.content), re.MULTILINE)
        return found[1] if found else ""

    def _is_sound(self) -> bool:
        kind = bytes if self.library == "catboost" else str
        return self.library in LIBRARIES and type(self.content) is kind
