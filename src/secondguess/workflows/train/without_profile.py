"""Taking the profile of the training rows out of a model."""

from secondguess.core.model import TableModel
from secondguess.core.threads import fitted_parts
from secondguess.learners.neighbors.knn import KNNClassifier, KNNRegressor
from secondguess.learners.svm.classifier import SVMClassifier
from secondguess.runtime.errors import notice


def remove_profile(model: TableModel) -> None:
    """With the rows' hashes too, and a warning if the model needs rows in order to answer."""
    model.profile_ = model.fingerprint_ = None
    parts = fitted_parts(model)
    if any(
        isinstance(x, KNNClassifier | KNNRegressor | SVMClassifier) and hasattr(x, "target_")
        for x in parts
    ):
        notice(
            "Warning: the model still holds training rows, since k-NN and the SVM answer from "
            "them. To keep none, choose another model, such as forest."
        )
