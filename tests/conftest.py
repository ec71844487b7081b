import pytest

from secondguess.runtime.kernels import always_compiled


@pytest.fixture(autouse=True, scope="session")
def compiled_kernels():
    """On tables this small, an empty cache would leave the kernels themselves untested."""
    with always_compiled():
        yield


@pytest.fixture
def quick_retraining(monkeypatch):
    """A correction retrains naive Bayes in place of auto's pool."""
    from secondguess import NaiveBayesClassifier

    pool = "secondguess.ensembles.correction.classifier.Pool"
    monkeypatch.setattr(pool, lambda **_: NaiveBayesClassifier())
