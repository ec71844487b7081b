"""Signs that a model learned from the reference rows, which would flatter its score."""

import numpy as np
from scipy.stats import ks_2samp, mannwhitneyu

from secondguess.workflows.monitor.comparison import RowComparison
from secondguess.workflows.monitor.trees import fit_trees, predict_trees, stacked

_ROUNDS = 60
_MIN_ROWS = 100
_LEAST_GAP = 0.05
_ROUGHER = 1.1


def differ_in_confidence(comparison: RowComparison) -> bool:
    """A classifier is surer of the rows that it learned from."""
    was, now = (x.max(axis=1) for x in (comparison.old_answers, comparison.new_answers))
    test = ks_2samp(was, now, method="asymp")
    return bool(test.pvalue < comparison.level / 5 and test.statistic > _LEAST_GAP)


def differ_in_roughness(comparison: RowComparison) -> bool:
    """A regressor's answers for the rows that it learned from hold some of their noise, so trees
    imitate them less well than its answers for other rows.
    """
    old, new = comparison.old, comparison.new
    answers = np.append(comparison.old_answers, comparison.new_answers)
    is_held = np.append(old.hashes, new.hashes) % 2 == 0  # Copies of a row stay together.
    is_old = (np.arange(len(answers)) < len(old))[is_held]
    if min(is_old.sum(), (~is_old).sum(), (~is_held).sum()) < _MIN_ROWS / 2 or not np.ptp(answers):
        return False
    table, y = stacked(old.features, new.features), (answers - answers.mean()) / answers.std()
    trees = fit_trees(table.take(~is_held), y[~is_held], _ROUNDS)
    misses = np.abs(y[is_held] - predict_trees(trees, table.take(is_held)))
    was, now = misses[is_old], misses[~is_old]
    is_sure = mannwhitneyu(was, now, alternative="greater").pvalue < comparison.level
    return bool(is_sure and was.mean() > _ROUGHER * now.mean())
