"""The correction of what was audited, which is the work of ``correct``."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from secondguess.ensembles.correction.model import CorrectedModel
from secondguess.external.fitted import version_of
from secondguess.io.signature import Signature
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.errors import DataError, without_notices
from secondguess.runtime.parallel import random_generator
from secondguess.workflows.audit.audited import AuditedRows
from secondguess.workflows.correct.fair_sample import UnfairSampleError
from secondguess.workflows.correct.result import Correction
from secondguess.workflows.correct.run import correct, corrected_kind

# Beyond this, a correction that nobody asked to save would take most of an audit's time.
MAX_ROWS = 20_000


def sample_weights(rows: Indices, n_given: int, seed: int) -> Floats | None:
    """Of the ``n_given`` rows, 1 for a sample of the audited ``rows``; or None if all will do."""
    if len(rows) <= MAX_ROWS:
        return None
    weights = np.zeros(n_given)
    weights[random_generator(seed).choice(rows, MAX_ROWS, replace=False)] = 1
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
