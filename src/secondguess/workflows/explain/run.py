"""Explaining a fitted model, and its predictions."""

import io
import warnings
from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from secondguess.core.classifier import TableClassifier
from secondguess.core.model import TableModel
from secondguess.core.scoring.objective import Objective, objective_for, objective_of
from secondguess.core.targets import label_like, read_target
from secondguess.evaluation.new_rows import trained_share
from secondguess.evaluation.scores.scored_rows import ScoredRows
from secondguess.external.fitted import as_fitted
from secondguess.io.datasets import Dataset, Input, Names, ReadOptions, as_names, is_file
from secondguess.io.outputs import FilePath, unused_name
from secondguess.io.writing import write_table
from secondguess.related.tables import RelatedTables, related_sources
from secondguess.runtime.errors import DataError, OptionError, counted
from secondguess.runtime.options import NONE, whole
from secondguess.table.split_keys import is_among, is_name
from secondguess.workflows.card.document import usual_effects
from secondguess.workflows.evaluate.result import Evaluation
from secondguess.workflows.evaluate.run import predict_all, score_rows
from secondguess.workflows.explain.explainer import (
    SAMPLES,
    class_of_interest,
    reference_input,
)
from secondguess.workflows.explain.importances import (
    permutation_importance,
    sample_for_importance,
)
from secondguess.workflows.explain.reasons import ReasonGroups, ReasonOptions, Topic, reason_topics
from secondguess.workflows.explain.result import Explanation
from secondguess.workflows.explain.row import (
    MIN_OTHERS,
    RowExplanation,
    explain_row,
    stand_in_background,
)
from secondguess.workflows.explain.table_effects import TableEffects
from secondguess.workflows.options import (
    check_run_options,
    check_table_output,
    opened,
    refuse_class_options,
)


def explain(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    related: Any = None,
    row: int | None = None,
    positive: Any = None,
    reason_groups: ReasonGroups = None,
    not_reasons: Names = None,
    by: Any = None,
    reference: Any = None,
    samples: int | None = None,
    output: FilePath | None = None,
    keep: Names = None,
    random_state: int = 0,
    n_jobs: int | None = -1,
    trusted: Collection[str] = (),
    **reading: Unpack[ReadOptions],
) -> Explanation:
    """Show what a model learned, which columns matter, and why each row got its prediction.

    Unless ``row`` is given, the result's page is the model's card.

    Parameters
    ----------
    model, X, y, random_state, reading
        As for ``evaluate``. Without ``X``, the model only describes itself. The target is
        needed only for ``importances``.
    related : dict or path, optional
        The related tables of training, as they are now. See ``Related``.
    row : int, optional
        Explain this row's prediction, counting from 1.
    positive : label, optional
        The class that the effects are about. By default, that of training, or the later of two;
        of more, each row's own prediction. A regressor's effects are about its prediction.
        If it is given, reasons and ``row`` explain that class too, whichever was predicted.
    reason_groups, not_reasons : optional
        As for ``train``. The effects themselves stay column by column.
    by : column name or array, optional
        As for ``evaluate``. The rows then need their targets.
    reference : frame or path, optional
        Usual rows to compare with, in place of those of the model's profile. Another
        library's model needs them.
    samples : int, optional
        Where effects must be sampled, how many samples each row gets. Four times as many halve
        the error. By default, 10 to 50 quicker ones, in which columns share steps.
    output : path, optional
        Write every row's effects to a CSV, TSV, Excel or Parquet file.
    keep : column names, optional
        Columns to copy to ``output``, such as an ID.
    n_jobs : int
        The number of threads; -1 for all cores. It changes no result.
    trusted : list of str
        As for ``load``, if ``model`` is a path.
    """
    check_run_options(random_state, n_jobs)
    (whole(1) | NONE).check("row", row)
    SAMPLES.check("samples", samples)
    if X is None and any(option is not None for option in (row, y, output, by)):
        raise OptionError(
            "--row, --by, --target and --output are about a file. Name one after the model."
        )
    if row is not None and by is not None:
        raise OptionError("--row is about one row, and --by about groups of them. Choose one.")
    inputs = [model, X, reference, *related_sources(related)]
    tables = RelatedTables.of(related, n_jobs)
    check_table_output("--output", output, *inputs, query=reading.get("query"))
    if output is None and as_names(keep):
        raise OptionError("--keep names columns to copy to --output. Give that too.")
    # The threads share out the columns, or the rows.
    model, given = as_fitted(
        opened(model, 1, trusted=trusted),
        reference_input(reference, reading, X, tables),
        truth=y,
        later=X,
    )
    usual = None
    if given is not None:
        usual = model._encode(
            given.read_like(model._signature.for_predicting(), needs_target=False).X
        )
    refuse_class_options(model, positive=positive)
    topics = reason_topics(model, ReasonOptions(reason_groups, not_reasons))
    if X is None:
        of_usual = partial(usual_effects, model, usual, positive, samples, random_state, n_jobs)
        return Explanation(model, _topics=topics, _usual_effects=of_usual)

    also = [by] * (is_name(by) and not is_among(by, as_names(keep)))
    (data,) = Input(X, y, reading, related=tables).batches_like(
        model._signature, whole=True, needs_target=False, keep=[*as_names(keep), *also]
    )
    table, kept = model._encode(data.X), data.kept.iloc[:, : data.kept.shape[1] - len(also)]
    code = class_of_interest(model, positive) if isinstance(model, TableClassifier) else None
    if not len(table):
        raise DataError("The table has no rows to explain.")
    index = pd.RangeIndex(len(table)) if is_file(X) else kept.index
    effects = TableEffects(model, table, index, code, usual, samples, random_state, n_jobs)
    if output is not None:
        columns = effects.to_write()
        write_table(kept.assign(**{unused_name(x, kept): columns[x] for x in columns}), output)
    truth = data.y if data.y is not None and np.any(pd.notna(data.y)) else None
    about = None if positive is None else code
    plain = Explanation(model, _table_effects=effects, _topics=topics, _about=about)
    if row is not None:
        return replace(plain, _row=_explain_one(effects, truth, row, topics, about))
    if truth is not None and (found := _with_importances(plain, truth, data.weights)):
        evaluate = cache(partial(_evaluated, model, data, by, random_state))
        if by is not None:
            evaluate()  # A column that cannot part the rows is an error now.
        return replace(found, _evaluate=evaluate, _has_subgroups=by is not None)
    if by is not None:
        raise OptionError(
            f"--by compares scores, so {MIN_OTHERS} or more rows need {model.target_.name!r}."
        )
    if not effects.has_background:
        kind = "values" if model._is_numeric else "classes"
        raise OptionError(
            f"The rows need their true {kind} in {model.target_.name!r}, at least {MIN_OTHERS}, "
            "to show which columns matter. Name another column with --target; or give usual rows, "
            "such as the training file, as --reference."
        )
    return plain


def _evaluated(model: TableModel, data: Dataset, by: Any, seed: int) -> Evaluation:
    rows = ScoredRows(model.target_, seed, io.BytesIO())
    predicted = predict_all(model, [data], rows, {"by": by, "groups": None})
    name = by if is_name(by) else getattr(by, "name", None) or "by"
    return score_rows(predicted, None, None, None, str(name), seed)


def _with_importances(plain: Explanation, y: Any, sample_weight: Any) -> Explanation | None:
    """None if too few rows have a target."""
    effects = plain._rows
    model, table, seed = effects.model, effects.table, effects.seed
    examples = label_like(model.target_, table, y, sample_weight)
    sample = sample_for_importance(model, examples, seed)
    if len(sample) < MIN_OTHERS:
        return None
    if share := trained_share(model, table):
        warnings.warn(
            f"The model was trained on about {share:.0%} of these rows, so a column that it "
            "merely memorised will seem to matter. Give rows that it has not seen.",
            stacklevel=2,
        )
    objective = objective_of(model)
    if objective.positive is not None and not sample.class_totals[objective.positive]:
        objective = Objective()  # Its metrics need rows of the class.
    objective = objective_for(sample, own=objective)
    importances = permutation_importance(model, sample, objective, seed, effects.n_jobs)
    return replace(
        plain,
        importances=importances,
        _n_rows=len(sample),
        _trained_share=share,
        _objective=objective,
    )


def _explain_one(
    effects: TableEffects, y: Any, number: int, topics: list[Topic], about: int | None
) -> RowExplanation:
    """Rows are numbered from 1. ``y`` may be None."""
    table = effects.table
    if number > len(table):
        raise OptionError(f"There is no row {number:,}: the file has {counted(len(table), 'row')}.")
    truth = None
    if y is not None:
        target, values, is_known = read_target(y, effects.model._is_numeric)
        if is_known[number - 1]:
            value = values[number - 1].item()
            truth = target.values[value] if target.is_nominal else value
    source = effects
    compared_with = f"the {'training' if effects.reference is None else 'reference'} rows"
    if not effects.has_background:
        others, compared_with = stand_in_background(table, number - 1)
        source = replace(effects, reference=others)
    row = table.take(slice(number - 1, number))
    return explain_row(source.explainer, row, number, truth, compared_with, topics, about)
