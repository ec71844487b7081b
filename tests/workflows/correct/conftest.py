import pytest

from secondguess import NaiveBayesClassifier
from secondguess.ensembles.correction import members


@pytest.fixture(autouse=True)
def quick_retraining(request, monkeypatch):
    """Naive Bayes retrains in place of auto's pool, unless a test asks for ``full_pool``."""
    if "full_pool" not in request.fixturenames:
        monkeypatch.setattr(members, "Pool", lambda **_: NaiveBayesClassifier())


@pytest.fixture
def full_pool():
    pass
