import pytest

from secondguess.runtime import code_version


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("cli/commands/train.py", False),
        ("report/page.py", False),
        ("plots.py", False),
        ("workflows/compare/result.py", False),
        ("workflows/tune/result.py", False),
        ("workflows/tune/run.py", True),
        ("learners/logistic.py", True),
    ],
)
def test_only_code_that_can_change_a_score_counts(name, counts, tmp_path, monkeypatch):
    monkeypatch.setattr(code_version, "_PACKAGE", tmp_path)
    uncached = code_version.code_version.__wrapped__
    before = uncached()
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("x = 1")
    assert (uncached() != before) == counts
