import pytest

from secondguess import DataError
from secondguess.external.given import classes_named_by
from secondguess.table.schema import Column


def read(names, classes):
    return classes_named_by(names, Column("class", "nominal", classes))


@pytest.mark.parametrize(
    "names, classes, expected",
    [
        (["p1", "p0"], (0, 1), [1, 0]),
        (["p10", "p1"], (1, 10), [10, 1]),
        (["p(>50K)", "p(<=50K)"], ("<=50K", ">50K"), [">50K", "<=50K"]),
        (["not spam_prob", "SPAM_prob"], ("spam", "not spam"), ["not spam", "spam"]),
        (["p_e", "p_p"], ("e", "p"), ["e", "p"]),
        (["p(a)", "p(b)", "p(Absent)"], ("a", "b"), ["a", "b", "Absent"]),
    ],
)
def test_names_tell_their_classes(names, classes, expected):
    assert read(names, classes) == expected


@pytest.mark.parametrize(
    "names, classes", [(["score"], ("e", "p")), (["p1", "p2"], (0, 1)), (["p_e"], ("e", "p"))]
)
def test_unclear_names_are_not_guessed_at(names, classes):
    with pytest.raises(DataError, match="do not tell"):
        read(names, classes)
