"""What classifiers and regressors share."""

import copy
from dataclasses import replace
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from secondguess.core.estimators.class_weights import weighted_rows
from secondguess.core.estimators.profile import (
    Fingerprint,
    Hashes,
    Profile,
    ProfileOption,
    RealRows,
    row_hashes,
    take_fingerprint,
    take_rows,
    with_figures,
)
from secondguess.core.estimators.text_profile import Readers
from secondguess.core.estimators.versions import Versioned
from secondguess.core.scoring.objective import Objective, objective_of
from secondguess.core.splitting.copies import with_copies_grouped
from secondguess.core.splitting.folds import check_gap
from secondguess.io.settings import Conventions
from secondguess.io.signature import Signature
from secondguess.io.typed_cells import CellReader, conform_target, encode_for_training
from secondguess.runtime.arrays import Floats, Targets
from secondguess.runtime.derived import derived
from secondguess.runtime.errors import DataError, OptionError, listing, notice
from secondguess.runtime.parallel import single_threaded_blas
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.estimator import estimators_in, fitted_parts
from secondguess.table.examples import Examples, label_table
from secondguess.table.preparing.planning import RARE_ROWS, without_personal_values
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.preparing.steps import DROP_AS_ASKED, KEEP, Step
from secondguess.table.schema import Column, LabelIndex, Schema
from secondguess.table.split_keys import SplitKeys, read_split_keys
from secondguess.table.table import Table
from secondguess.table.text.scores import TextScores


def _signature_from(old: dict[str, Any]) -> Signature:
    """Whatever an older model's file had, and the model did not, was dropped."""
    conventions = old.get("conventions_", Conventions())
    groups, time = old.get("group_column_"), old.get("time_column_")
    used = {*old["schema_"].names, old["target_"].name, groups}
    is_known = old["schema_"].named and "old" not in old  # A correction chose its own columns.
    left_out = tuple(name for name in conventions.names if is_known and name not in used)
    return Signature(
        conventions=conventions, left_out=left_out, group_column=groups, time_column=time
    )


# Beside each model and not in it, so that nothing that writes a model out can reach them.
REAL_ROWS: WeakKeyDictionary["TableModel", RealRows] = WeakKeyDictionary()


class _Summaries:
    """``profile_``, which is made on first use or on saving, so that a fit does not pay for it."""

    def __get__(self, model: "TableModel | None", kind: type) -> Profile | None:
        if model is None or (real := REAL_ROWS.get(model)) is None:
            return None
        model.profile_ = real.profile.summarised(
            model.schema_, real.keys.groups if real.keys else None
        )
        return model.profile_


class TableModel(Versioned):
    """Encodes a user's table for a learner, and decodes the learner's predictions.

    A model's outputs have shape (rows, outputs): a probability for each declared class, or one
    number. Code that only averages, stores or cross-fits them serves both kinds of target.
    Ensembles and experiments call the ``_encoded`` methods, so that input is encoded only once.
    """

    # Whether the target is a number, and not a class.
    _is_numeric: ClassVar[bool] = False
    # True for a model that passes tables on to members, which may have a use for unseen values.
    _keeps_unseen_values: ClassVar[bool] = False
    # True for a model that has its own way with identifiers and free text, such as a preparer.
    _reads_every_value: ClassVar[bool] = False
    # False for one from elsewhere, whose schema is only that of the rows at hand.
    _saw_training: ClassVar[bool] = True

    target_: Column
    # Lets an audit notice the training rows. Members and folds have none.
    fingerprint_: Fingerprint | None = None
    # What new rows are compared with. Members and folds have none.
    profile_: Profile | None = _Summaries()  # type: ignore[assignment]
    # Without its columns and target, which the model has anyway. Read it through ``_signature``.
    signature_: Signature = Signature()
    # What the predictions are for, if a workflow said so. Read it through ``objective_of``.
    objective_: Objective | None = None

    _upgrades: ClassVar = [
        Upgrade(
            "signature",
            add={"signature_": _signature_from},
            remove=("conventions_", "group_column_", "time_column_"),
        )
    ]

    def _fit(self, examples: Examples) -> None:
        """Learn from rows whose weights are all positive. There may be a single row, or target."""
        raise NotImplementedError

    def _outputs(self, table: Table) -> Floats:
        raise NotImplementedError

    def _describe(self) -> str:
        raise NotImplementedError

    def _default_objective(self) -> Objective:
        """What the model's own options, or those of its last stage, make its predictions for."""
        return Objective()

    @property
    def _objective(self) -> Objective:
        return self.objective_ or self._default_objective()

    def _decide(self, outputs: Floats) -> Targets:
        """Each row's prediction, encoded as the target is."""
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        gap: Any = None,
    ) -> Self:
        """Learn from a table.

        Parameters
        ----------
        X : frame, array or list of rows
            Numbers, categories, booleans, dates and missing values, as they are.
        y : series, array or list
            Each row's class or, for a regressor, its number. Rows without one are left out.
        sample_weight : array of shape (rows,), optional
            How many times each row counts.
        groups : column name or array, optional
            Wherever the model holds rows out, a group stays whole. The column is no feature.
            With neither this nor ``time``, copies of a row stay together.
        time : column name, array or True, optional
            Rows that are held out are later than those learned from. True takes the rows' order.
            With ``groups`` too, they are both later and of other groups.
        gap : str, timedelta or number, optional
            How long after its ``time`` a row's target is known, such as "90d". Rows that are held
            out are at least this much later. A number is in the units of numeric times.
        """
        self._check_options()
        table = self._encode_training(X)
        keys = read_split_keys(table, groups, time, gap)
        examples = label_table(
            keys.features(table), y, sample_weight, **keys.of_rows(), numeric=self._is_numeric
        )
        examples = self._accept(examples)
        if self._holds_rows_out:
            check_gap(examples)
            examples = with_copies_grouped(examples, self._preparer_for_copies())
        self._remember_signature(self.signature_, keys)
        return self._fit_for_user(examples)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class or, for a regressor, its number."""
        return self._labels(self._predict_encoded(self._encode(X)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy or, for a regressor, R², on rows that have a target."""
        table, y = self._encode(X), conform_target(y, self.signature_.conventions, self.target_)
        examples = label_table(table, y, sample_weight, numeric=self._is_numeric)
        return self._score_predictions(self._predict_encoded(examples.table), examples)

    def describe(self) -> str:
        """What the model learned, with the table's own names and values."""
        check_is_fitted(self)
        return self._describe()

    @property
    def _holds_rows_out(self) -> bool:
        """Whether fitting splits the rows, here or in a member."""
        members = [x for x in self.get_params().values() if isinstance(x, TableModel)]
        return any(model._splits_rows for model in [self, *members])

    @property
    def _splits_rows(self) -> bool:
        """Whether this model's own ``_fit`` holds rows out, under its present options."""
        return False

    @property
    def _holds_rows(self) -> bool:
        """Whether this learner's own arrays are training rows. ``row_holders`` asks its members."""
        return False

    @property
    def _wants_own_columns(self) -> bool:
        """Whether it, or a member, takes the columns as they were before any preparer."""
        members = estimators_in(list(self.get_params(deep=False).values()))
        return any(isinstance(x, TableModel) and x._wants_own_columns for x in members)

    def _preparer_for_copies(self) -> TablePreparer:
        """Copies are rows that are the same but for what this drops, such as identifiers."""
        return TablePreparer()

    def _encode_training(self, X: Any) -> Table:
        """The first rows, whose spelling is remembered. A frozen member gets them as they are."""
        is_frozen = any(isinstance(x, FrozenEstimator) for x in self.get_params().values())
        table, self.signature_ = encode_for_training(X, verbatim=is_frozen)
        return table

    def _encode(self, X: Any) -> Table:
        try:
            return super()._encode(X)
        except DataError:
            columns = X if isinstance(X, dict) else getattr(X, "columns", None)
            if self.signature_.related and columns is not None:
                self.signature_.related.require_features(self._signature.schema.names, [*columns])
            raise

    def _remember_signature(self, signature: Signature, keys: SplitKeys | None = None) -> Self:
        if keys is not None:
            signature = replace(
                signature,
                group_column=keys.group_column,
                time_column=keys.time_column,
                gap=keys.gap_text,
            )
        self.signature_ = signature.with_columns(Schema(()), None)
        return self

    @derived("signature_", "schema_", "target_")
    def _signature(self) -> Signature:
        steps = zip(self.schema_.names, self._column_steps(), strict=False)
        dropped = (name for name, step in steps if step == DROP_AS_ASKED)
        signature = replace(
            self.signature_,
            left_out=(*self.signature_.left_out, *dropped),
            exposure_column=self._exposure_column,
        )
        return signature.with_columns(self._needed_columns(), self.target_)

    @property
    def _exposure_column(self) -> str | None:
        """The column that the predictions scale with, if any."""
        return self.signature_.exposure_column

    @derived("signature_", "schema_")
    def _how_to_read(self) -> dict[str, Any]:  # type: ignore[override]
        return {"read": CellReader.of(self.signature_), "verbatim": self.signature_.verbatim}

    def _accept(self, examples: Examples) -> Examples:
        """A user's training set, checked. The package's own folds and samples skip this."""
        return examples

    def _fit_encoded(self, examples: Examples) -> Self:
        self._remember_examples(examples)
        examples = weighted_rows(examples, getattr(self, "class_weight", None))
        with single_threaded_blas():
            self._fit(examples)
        return self

    def _fit_for_user(self, examples: Examples) -> Self:
        return self._fit_encoded(self._learnable(examples))._remember_rows(examples)

    def _learnable(
        self, examples: Examples, *, tell: bool = True, earlier: Schema | None = None
    ) -> Examples:
        """A learner would keep every identifier and text that it is given, as a category."""
        parts = [x for x in [self, *self.get_params().values()] if hasattr(x, "fit")]
        if any(getattr(x, "_reads_every_value", True) for x in parts):
            return examples
        table = without_personal_values(examples.table, earlier)
        pairs = zip(table.schema, examples.table.schema, strict=True)
        if tell and (names := [new.name for new, old in pairs if new is not old]):
            notice(
                f"Values of {listing(names)} that few rows have are taken as missing, since they "
                "may be identifiers or free text. train prepares such columns, or keeps them as_is."
            )
        return examples.with_table(table)

    def _learnable_batch(self, examples: Examples, is_first: bool) -> Examples:
        earlier = Schema(()) if is_first else self.schema_
        return self._learnable(examples, tell=is_first, earlier=earlier)

    def _column_steps(self) -> list[Step]:
        """What is done with each column before the model sees it."""
        return [KEEP] * len(self.schema_)

    def _needed_columns(self) -> Schema:
        return self.schema_

    def _prepared(self, table: Table) -> Table:
        """New rows as the model sees them, with unknown categories made missing."""
        return table.conform(self.schema_)

    def _remember_examples(self, examples: Examples) -> None:
        self._remember_schema(examples.table.schema)
        self.target_, self.objective_ = examples.target, None
        self.__dict__.pop("lineage_", None)

    def _adopt(self, member: Any) -> None:
        """Take note of a fitted member, which may be frozen and know more than these rows."""

    def _remember_rows(self, examples: Examples, held_out: Floats | None = None) -> Self:
        """Keep a fingerprint, a profile and a count of the training rows. Members skip this.

        ``held_out`` are the rows' out-of-fold outputs, with zeros where they have none.
        """
        steps, parts = self._profile_steps(), self.get_params().values()
        prepares = any(isinstance(x, TableModel) and x._reads_every_value for x in parts)
        if prepares and not self._reads_every_value and not self.signature_.verbatim:
            # An ensemble passes unseen values on, so only its members need know any.
            plan = TablePreparer()._fit_encoded(examples)
            self.schema_, steps = plan.schema_, [x if x.is_used else KEEP for x in plan.steps_]
        self.__dict__.pop("profile_", None)
        readers = self._text_readers()
        least = max([RARE_ROWS, *(x.min_frequency for x in self._preparers() if readers)])
        real = take_rows(examples, steps, held_out, readers, least)
        REAL_ROWS[self] = with_figures(real, examples, held_out, objective_of(self))
        self.fingerprint_ = take_fingerprint(self._prepared(examples.table))
        return self._record_lineage(REAL_ROWS[self].profile.n_rows)

    @property
    def _fingerprints(self) -> list[Fingerprint]:
        """Of the rows that it learned from. A corrected model has its old model's too."""
        return [self.fingerprint_] if self.fingerprint_ else []

    def _row_hashes(self, table: Table) -> list[Hashes]:
        """For each of the ``_fingerprints``."""
        return [row_hashes(self._prepared(table))] if self.fingerprint_ else []

    def _preparers(self) -> list[TablePreparer]:
        """Those that are fitted: its own and its members'."""
        parts = fitted_parts(self) if any(x.holds_text for x in self.schema_) else ()
        return [x for x in parts if isinstance(x, TablePreparer) and hasattr(x, "scores_")]

    def _text_readers(self) -> Readers:
        """A text whose words told nothing has none."""
        found: dict[int, list[TextScores]] = {}
        for part in self._preparers():
            for own, scores in part.scores_.items():
                if (at := LabelIndex(self.schema_.names).find(part.schema_[own].name)) >= 0:
                    found.setdefault(at, []).extend(scores)
        return found

    def _profile_steps(self) -> list[Step]:
        """The terms in which the profile has each column."""
        return self._column_steps()

    def _keep_of_rows(self, profile: ProfileOption) -> None:
        real = REAL_ROWS[self].profile if self in REAL_ROWS else self.profile_
        if not profile:
            self.profile_ = self.fingerprint_ = None
            REAL_ROWS.pop(self, None)
        elif real is None:
            return
        elif profile != "rows":
            self.fingerprint_ = self.fingerprint_ and self.fingerprint_.coarsened()
            if self in REAL_ROWS:
                self.__dict__.pop("profile_", None)
            else:
                self.profile_ = real.summarised(self.schema_)
        elif real.origin == "synthetic":
            raise OptionError(
                "This model was saved without its rows, so profile='rows' has none to keep. "
                "Train it again with that option."
            )
        else:
            self.profile_ = replace(real, origin="real")

    def _settle(self) -> None:
        """Work out all that needs the real rows, before the model is written out without them."""
        if self in REAL_ROWS:
            self.profile_ = self.profile_
        super()._settle()

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(vars(self))
        if self in REAL_ROWS:
            REAL_ROWS[other] = REAL_ROWS[self]
        return other

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        other = memo[id(self)] = copy.copy(self)
        other.__dict__.update(copy.deepcopy(vars(self), memo))
        if self.lineage_:
            other._fix_version(self.version_)
        return other

    def _outputs_encoded(self, table: Table) -> Floats:
        """As ``_outputs``, for any number of rows, which may hold unseen values."""
        if not len(table):
            return np.empty((0, len(self.target_.values) or 1))
        with single_threaded_blas():
            return self._outputs(
                table if self._keeps_unseen_values else table.conform(self.schema_)
            )

    def _predict_encoded(self, table: Table) -> Targets:
        return self._own_predictions(table, self._outputs_encoded(table))

    def _predict_with_outputs(self, table: Table) -> tuple[Targets, Floats]:
        """With the outputs as they are to be judged: for classes alone, a 1 for each row's."""
        outputs = self._outputs_encoded(table)
        return self._own_predictions(table, outputs), outputs

    @property
    def _has_probabilities(self) -> bool:
        """False where a classifier gives only classes."""
        return True

    @property
    def _decides(self) -> bool:
        """False where it gives only probabilities, from which any objective may decide."""
        return True

    @property
    def _knows_loss(self) -> bool:
        return True

    @property
    def _prediction_columns(self) -> list[int]:
        """Those that hold its predictions, if they were made elsewhere."""
        return []

    @property
    def _name(self) -> str:
        return type(self).__name__.removesuffix("Classifier").removesuffix("Regressor")

    @property
    def _has_own_predictions(self) -> bool:
        """Whether ``_own_predictions`` has any use for the table."""
        return False

    def _own_predictions(self, table: Table, outputs: Floats) -> Targets:
        """As ``_decide``, unless another library's model predicts by a rule of its own."""
        return self._decide(outputs)

    def _score_predictions(self, predicted: Targets, examples: Examples) -> float:
        raise NotImplementedError

    def _labels(self, predicted: Targets) -> np.ndarray:
        """Encoded predictions, in the user's terms."""
        return predicted
