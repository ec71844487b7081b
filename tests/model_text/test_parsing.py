import itertools

import pytest
from storage import fuzzing

from secondguess import OptionError
from secondguess.model_text.making import make_value
from secondguess.model_text.parsing import MAX_DEPTH, parse, split_list


@pytest.mark.parametrize(
    "text, value",
    [
        ("-3", -3),
        ("1_000", 1000),
        ("1e+3", 1000.0),
        (".5", 0.5),
        ("TRUE", True),
        ("None", None),
        ("'none'", "none"),
        ("rbf", "rbf"),
        ("equal-width", "equal-width"),
        ("5nn", "5nn"),
        ("größe", "größe"),
        (r'"a, \"b\" (c)"', 'a, "b" (c)'),
        ("[[0, 1], [5, 0],]", [[0, 1], [5, 0]]),
        ("(8)", 8),
        ("(8,)", (8,)),
        ("{bad: 5, '>50K': 1.5, 1: 2}", {"bad": 5, ">50K": 1.5, 1: 2}),
    ],
)
def test_values(text, value):
    assert repr(make_value("option", text)) == repr(value)


def test_commas_in_brackets_and_quotes_belong_to_their_model():
    pieces = ["nb", "vote(nb, c45)+knn(a=[1, 2])", "x(y=',')"]
    assert split_list(" , ".join(pieces) + ",") == pieces


@pytest.mark.parametrize(
    "text, problem, marked",
    [
        ("knn(k=3", "Expected ',' or ')', but the text ends", ""),
        ("nb c45", "Expected '+' or the end of the text, but found 'c45'", "c45"),
        ("nb++c45", "Expected a model", "+c45"),
        ("a(k=1, c45)", "Members come before options", "c45)"),
        ("a(k='x)", "never closed", "'x)"),
        ("a(k={[1]: 2})", "key is a word or a number", "[1]: 2})"),
        ("a(k=2*3)", "'*' has no meaning here", "*3)"),
        ("__import__('os').system('x')", "'.' has no meaning here", ".system('x')"),
        ("a(" + "k=1, " * 50 + "!)", "'!' has no meaning", "!)"),
    ],
)
def test_errors_point_at_the_place(text, problem, marked):
    with pytest.raises(OptionError) as raised:
        parse(text)
    message, line, mark = str(raised.value).split("\n")
    assert problem in message and line[mark.index("^") :] == marked


@pytest.mark.parametrize(
    "text, problem",
    [
        ("[" * 5000, "nests at most"),
        ("a(" * 3000, "nests at most"),
        ("+".join("a" * 3000), "nests at most"),
        ("9" * 5000, "at most 100 digits"),
        ("a" * 10_001, "at most 10,000 characters"),
    ],
    ids=["lists", "calls", "chain", "number", "length"],
)
def test_limits(text, problem):
    with pytest.raises(OptionError, match=problem):
        parse(text)


def test_the_deepest_text_allowed():
    assert parse("a(" * MAX_DEPTH + "b" + ")" * MAX_DEPTH).depth == MAX_DEPTH


def test_fuzzed_text_gives_a_model_or_our_error():
    built = list(itertools.islice(fuzzing.texts(seed=0), 1500))
    assert 50 < sum(built) < 1000
