"""Other libraries' estimators that hold ours, which therefore go through skops.

The files in ``fixtures/nested-0.1.0`` were saved by that version. Their outputs are those of the
models before saving: after loading, that version took ``False`` in a column for a missing value.
"""

from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import VotingClassifier
from sklearn.model_selection import GridSearchCV
from storage.specimens import TEXTS

import secondguess as sg

_MEMBERS = ["aode", "knn", "c45", "svm", "mlp", "forest", "rectify"]


def _voting():
    members = [(name, sg.make_model(TEXTS[name], random_state=0)) for name in _MEMBERS]
    return VotingClassifier(members, voting="soft")


NESTED = {
    "calibrated": lambda: CalibratedClassifierCV(sg.NaiveBayesClassifier(), cv=2),
    "search": lambda: GridSearchCV(
        sg.NaiveBayesClassifier(), {"alpha": [1, 2]}, cv=sg.WekaKFold(2)
    ),
    "voting": _voting,
    "columns": lambda: ColumnTransformer(
        [("prepare", sg.TablePreparer(), slice(None)), ("bin", sg.MDLDiscretizer(), ["size"])]
    ),
}
