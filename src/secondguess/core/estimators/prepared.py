"""A TablePreparer followed by a model: what the commands fit, and what ``train`` saves."""

from collections.abc import Callable
from typing import Any, ClassVar

from secondguess.core.classifier import TableClassifier
from secondguess.core.effects.importances import EffectImportances
from secondguess.core.estimators.members import member_name, new_member
from secondguess.core.estimators.monotone import MonotoneModel, honours_monotone, keeping
from secondguess.core.estimators.profile import ProfileOption
from secondguess.core.estimators.text_scoring import fit_for_learner
from secondguess.core.estimators.validation_record import ValidationRecord
from secondguess.core.model import TableModel
from secondguess.core.regressor import TableRegressor
from secondguess.core.scoring.objective import Objective
from secondguess.core.splitting.crossfit import CrossFittingModel, cross_fit, fit_with_held_out
from secondguess.core.splitting.folds import Folds
from secondguess.runtime.arrays import Floats, Targets
from secondguess.runtime.options import CLASSIFIER, REGRESSOR, Rule
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.examples import Examples
from secondguess.table.monotone import Monotone
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.preparing.steps import DROP_AS_ASKED, Step
from secondguess.table.schema import Schema
from secondguess.table.table import PreparedTable, Table


class PreparingModel(EffectImportances, MonotoneModel, CrossFittingModel):
    """A model that first fits a preparer. New rows need not have the columns that it drops."""

    _keeps_unseen_values = _reads_every_value = True

    preparer: TablePreparer | None
    preparer_: TablePreparer

    _upgrades: ClassVar = [Upgrade("own-columns", add={"passes_own_columns_": False})]

    def _preparer_for_copies(self) -> TablePreparer:
        return self.preparer or TablePreparer()

    def _new_preparer(self) -> TablePreparer:
        return self.preparer or TablePreparer()

    def _fit_preparer(self, examples: Examples) -> Examples:
        examples = self._constrained(examples)
        preparer = keeping(self._new_preparer(), self.constraints_)
        self.preparer_, prepared = fit_for_learner(preparer, examples, self)
        self.schema_ = self.preparer_.schema_
        self.passes_own_columns_ = self._wants_own_columns
        return examples.with_table(self._with_own_columns(prepared, examples.table))

    def _for_members(self, table: Table) -> Table:
        prepared = self.preparer_._for_learner(table, getattr(self, "n_jobs", None))
        return self._with_own_columns(prepared, table)

    def _with_own_columns(self, prepared: Table, table: Table) -> Table:
        if not self.passes_own_columns_:
            return prepared
        return PreparedTable(prepared.schema, prepared.cells, self.preparer_._as_they_are(table))

    def _keep_of_rows(self, profile: ProfileOption) -> None:
        self.schema_ = self.preparer_._known(self.schema_)
        super()._keep_of_rows(profile)

    def _column_steps(self) -> list[Step]:
        return self.preparer_.steps_

    def _needed_columns(self) -> Schema:
        columns = tuple(self.schema_[position] for position in self._used_positions())
        return Schema(columns) if self.schema_.named else self.schema_

    def _used_positions(self) -> list[int]:
        if self.passes_own_columns_:
            return [at for at, step in enumerate(self.preparer_.steps_) if step != DROP_AS_ASKED]
        return self.preparer_._used_positions()

    def _prepared(self, table: Table) -> Table:
        return self.preparer_._transform(table).conform(self.preparer_.output_schema_)


class PreparingClassifier(PreparingModel, TableClassifier):
    pass


class PreparedModel(PreparingModel):
    """Fits a preparer and then a model, so that every fold prepares from its own rows.

    Attributes
    ----------
    preparer_, estimator_
        The fitted parts.
    signature_, objective_, fingerprint_
        How the training file was spelled, what the predictions are for, and a sample of the
        prepared rows' hashes. ``train`` sets these after fitting.
    """

    estimator_: Any
    # What ``train`` reported. Its intervals take time, so until it is wanted it is a function.
    validation_: ValidationRecord | Callable[[], ValidationRecord] | None = None

    _upgrades: ClassVar = [Upgrade("validation", add={"validation_": None})]

    def __init__(
        self, estimator: Any, preparer: TablePreparer | None = None, *, n_jobs: int | None = None
    ) -> None:
        self.estimator = estimator
        self.preparer = preparer
        self.n_jobs = n_jobs

    @property
    def _splits_rows(self) -> bool:
        return False

    @property
    def _name(self) -> str:
        return member_name(self.estimator)

    @property
    def _honours_monotone(self) -> bool:
        return honours_monotone(self.estimator)

    @property
    def _monotone_options(self) -> tuple[Monotone, Any]:
        return getattr(self.estimator, "_monotone_options", (None, None))

    def _validation_record(self) -> ValidationRecord | None:
        if callable(self.validation_):
            self.validation_ = self.validation_()
        return self.validation_

    def _settle(self) -> None:
        self._validation_record()
        super()._settle()

    def _keep_of_rows(self, profile: ProfileOption) -> None:
        if not profile:
            self.validation_ = None
        super()._keep_of_rows(profile)

    def _remember_examples(self, examples: Examples) -> None:
        self.__dict__.pop("validation_", None)
        super()._remember_examples(examples)

    def _fit(self, examples: Examples) -> None:
        member, prepared = self._prepare(examples)
        self.estimator_ = member._fit_encoded(prepared)

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        member, prepared = self._prepare(examples)
        if isinstance(member, CrossFittingModel):
            # Its own folds need one table. Refitting it in each would cost several times as much.
            self.estimator_, outputs = fit_with_held_out(member, prepared, folds)
            return self._from_estimator(examples.table, outputs)
        has_threads = "n_jobs" in member.get_params(deep=False)
        held_out = cross_fit(
            self, self._constrained(examples), folds, None if has_threads else self.n_jobs
        )
        self.estimator_ = member._fit_encoded(prepared)
        return held_out

    def _prepare(self, examples: Examples) -> tuple[TableModel, Examples]:
        """Fit the preparer, and give the unfitted model with the rows that it is to learn from."""
        prepared, member = self._fit_preparer(examples), new_member(self.estimator)
        # A model that would prepare for itself must not undo what the user asked to keep.
        for name, value in member.get_params().items():
            if name.split("__")[-1] == "preparer" and value is None:
                member.set_params(**{name: TablePreparer(keep=prepared.table.schema.names)})
        return member, prepared

    def _outputs(self, table: Table) -> Floats:
        outputs = self.estimator_._outputs_encoded(self._for_members(table))
        return self._from_estimator(table, outputs)

    def _from_estimator(self, table: Table, outputs: Floats) -> Floats:
        """The model's outputs for these rows, given its estimator's."""
        return outputs

    def _default_objective(self) -> Objective:
        return self.estimator_._objective

    def _own_predictions(self, table: Table, outputs: Floats) -> Targets:
        if self.estimator_._has_own_predictions and not self._objective.sets_predictions:
            return self.estimator_._own_predictions(self._for_members(table), outputs)
        return self._decide(outputs)

    def _describe(self) -> str:
        parts, objective = [self.preparer_.describe(), self.estimator_.describe()], self._objective
        if objective.positive is not None and objective.threshold is not None:
            label = self.target_.values[objective.positive]
            parts.append(f"It predicts {label!r} from a probability of {objective.threshold:g}.")
        elif objective.matrix != self.estimator_._objective.matrix:
            parts.append("It predicts the class of least expected cost.")
        return "\n\n".join(part for part in parts if part)


class PreparedClassifier(PreparedModel, TableClassifier):
    """A preparer, and then a classifier."""

    _rules: ClassVar[dict[str, Rule]] = {"estimator": CLASSIFIER}


class PreparedRegressor(PreparedModel, TableRegressor):
    """A preparer, and then a regressor."""

    _rules: ClassVar[dict[str, Rule]] = {"estimator": REGRESSOR}


def behind_preparer(
    estimator: Any, preparer: TablePreparer | None, n_jobs: int | None = None
) -> PreparedModel:
    kind = PreparedRegressor if REGRESSOR.accepts(estimator) else PreparedClassifier
    return kind(estimator, preparer, n_jobs=n_jobs)
