import pytest


@pytest.fixture(autouse=True)
def quick_unless_full_pool(request):
    if "full_pool" not in request.fixturenames:
        request.getfixturevalue("quick_retraining")


@pytest.fixture
def full_pool():
    """A test that asks for this retrains auto's own pool."""
