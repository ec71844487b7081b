import os

import pytest

from secondguess.runtime.kernels import always_compiled

# Other libraries' idle threads would spin, and starve the tests that run beside them.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

# As Polars 2 does by default. Earlier ones would take pandas' periods as whole numbers.
os.environ["POLARS_UNKNOWN_EXTENSION_TYPE_BEHAVIOR"] = "load_as_extension"


@pytest.fixture(autouse=True, scope="session")
def compiled_kernels():
    """On tables this small, an empty cache would leave the kernels themselves untested."""
    with always_compiled():
        yield


@pytest.fixture
def quick_retraining(monkeypatch):
    """A correction retrains naive Bayes or a linear model, in place of auto's pool."""
    from secondguess import LinearRegressor, NaiveBayesClassifier

    place = "secondguess.ensembles.correction"
    monkeypatch.setattr(f"{place}.classifier.Pool", lambda **_: NaiveBayesClassifier())
    monkeypatch.setattr(
        f"{place}.regressor.AutoRegressor", lambda loss, **_: LinearRegressor(loss=loss)
    )
