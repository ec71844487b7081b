"""The correction of what was audited, which is the work of ``correct``."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from secondguess.ensembles.correction.model import CorrectedModel
from secondguess.external.fitted import version_of
from secondguess.io.signature import Signature
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError, without_notices
from secondguess.runtime.parallel import random_generator
from secondguess.workflows.audit.audited import AuditedRows
from secondguess.workflows.correct.fair_sample import UnfairSampleError
from secondguess.workflows.correct.result import Correction
from secondguess.workflows.correct.run import correct, corrected_kind

# Beyond this, a correction that nobody asked to save would take most of an audit's time.
MAX_ROWS = 20_000


def weights_to_correct(
    audited: AuditedRows, n_given: int, is_quick: bool, seed: int
) -> Floats | None:
    """For each of the ``n_given`` rows. For a quick trial, only a sample of them have any."""
    taken = np.arange(len(audited.rows))
    if is_quick and len(taken) > MAX_ROWS:
        taken = random_generator(seed).choice(taken, MAX_ROWS, replace=False)
    elif not audited.is_weighted and len(taken) == n_given:
        return None
    weights = np.zeros(n_given)
    weights[audited.rows[taken]] = audited.weights[taken]
    return weights


@dataclass(eq=False)
class Corrector:
    """Even a quick correction takes as long as the rest of an audit, so it waits to be asked for.

    ``obstacle`` says why there is none, for rows that can be audited but not learned from.
    """

    audited: AuditedRows
    arguments: dict[str, Any]
    signature: Signature
    obstacle: DataError | None = None

    @cached_property
    def correction(self) -> Correction | None:
        try:
            with without_notices():  # They would repeat the audit's.
                return correct(**self.arguments)
        except DataError as error:
            self.obstacle = error
            return None

    @property
    def is_corrected(self) -> bool:
        return self.correction is not None and self.correction.is_corrected

    @property
    def adopts_costs(self) -> bool:
        """Whether it predicts by costs that the audited predictions were only priced by."""
        if self.correction is None or not self.audited.has_probabilities:
            return False
        return self.audited.own_predictions and not self.correction.model.own_predictions

    @property
    def changes_nothing(self) -> bool:
        return not (self.is_corrected or self.adopts_costs or self.arguments["threshold"])

    @cached_property
    def model(self) -> CorrectedModel:
        if self.correction is not None:
            return self.correction.model
        if isinstance(self.obstacle, UnfairSampleError):
            raise self.obstacle
        return self._uncorrected()

    def _uncorrected(self) -> CorrectedModel:
        audited, examples = self.audited, self.audited.examples
        model = corrected_kind(examples)(
            audited.model,
            audited.objective,
            tuple(examples.table.schema.names),
            examples.target,
            own_predictions=audited.own_predictions,
            hidden=audited.hidden,
            quick=True,
        )
        model._fit_encoded(replace(examples, groups=None, times=None))
        model._record_lineage(len(examples), version_of(audited.model.model))._keep_of_rows(False)
        return model._remember_signature(self.signature)._uncorrected()
