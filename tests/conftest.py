import pytest


@pytest.fixture
def quick_retraining(monkeypatch):
    """A correction retrains naive Bayes in place of auto's pool."""
    from secondguess import NaiveBayesClassifier

    pool = "secondguess.ensembles.correction.members.Pool"
    monkeypatch.setattr(pool, lambda **_: NaiveBayesClassifier())
