import inspect

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier

import secondguess as sg
from secondguess.model_text.making import make_value
from secondguess.model_text.names import CLASS_NAMES, model_class, model_text, value_text


def test_every_public_classifier_of_tables_has_a_name():
    classifiers = {name for name in sg.__all__ if name.endswith("Classifier")}
    assert classifiers - {"RecurrentClassifier"} == {model_class(x).__name__ for x in CLASS_NAMES}


@pytest.mark.parametrize("name", CLASS_NAMES)
def test_every_default_can_be_written(name):
    for option, parameter in inspect.signature(model_class(name)).parameters.items():
        if parameter.default is not parameter.empty:
            assert make_value(option, value_text(parameter.default)) == parameter.default


def test_chains_nest_to_the_left():
    model = sg.make_model("NB + c45 + knn(N_Neighbors=7)")
    assert type(model.assorter.assorter) is sg.NaiveBayesClassifier
    assert type(model.assorter.rectifier) is sg.C45Classifier
    assert model.rectifier.n_neighbors == 7


def test_members_come_first():
    stack = sg.make_model("stack(nb, bagging(c45, n_estimators=3), final_estimator=logistic)")
    assert list(map(type, stack.estimators)) == [sg.NaiveBayesClassifier, sg.BaggingClassifier]
    assert type(stack.estimators[1].estimator) is sg.C45Classifier
    assert type(stack.final_estimator) is sg.LogisticClassifier


def test_a_models_name_is_only_a_word_outside_members():
    assert sg.make_model("nb(class_weight={svm: 2})").class_weight == {"svm": 2}
    assert make_value("activation", "logistic") == "logistic"


def test_the_seed_and_threads_apply_where_the_text_is_silent():
    model = sg.make_model("bagging(forest(random_state=1), n_jobs=1)", random_state=7, n_jobs=2)
    assert (model.random_state, model.n_jobs) == (7, 1)
    assert (model.estimator.random_state, model.estimator.n_jobs) == (1, 2)


@pytest.mark.parametrize(
    "text, problem, marked",
    [
        ("nb+frest", "no model 'frest'. Did you mean 'forest'? The models are auto,", "frest"),
        ("knn(neighbors=3)", "Did you mean 'n_neighbors'? Its options are", "neighbors=3)"),
        ("nb+forest(n_estimators=0)", "must be a whole number of at least 1, not 0", "0)"),
        ("knn(n_neighbors=1, n_neighbors=2)", "given twice", "n_neighbors=2)"),
        ("bagging(nb, estimator=c45)", "given twice", "estimator=c45)"),
        ("knn(5)", "knn takes nothing without a name", "5)"),
        ("bagging(nb, c45)", "only its estimator", "c45)"),
        ("bagging(50)", "must be a classifier", "50)"),
        ("[nb]", "Expected a model's name", "[nb]"),
    ],
)
def test_errors_say_what_is_allowed_and_where(text, problem, marked):
    with pytest.raises(sg.OptionError) as raised:
        sg.make_model(text)
    message, line, mark = str(raised.value).split("\n")
    assert problem in message and line[mark.index("^") :] == marked


@pytest.mark.parametrize(
    "text",
    [
        "nb",
        "aode+c45+knn(n_neighbors=2)",
        "aode+(c45+knn)",
        "rectify(nb, c45, random_state=3)",
        "rectify(rectifier=knn)",
        "bagging(nb+c45, n_estimators=7)",
        "vote(nb, c45, knn)",
        "stack(nb, c45, final_estimator=knn)",
        "nb(class_weight={'>50K': 2.5, no: 1, 'true': 3, '7': 1})",
    ],
)
def test_a_model_is_spelled_as_its_shortest_text(text):
    assert model_text(sg.make_model(text)) == text


def test_spelling_leaves_out_defaults_and_tells_other_libraries_apart():
    assert model_text(sg.make_model("rectify(nb(), c45(class_weight=none))")) == "nb+c45"
    assert model_text(sg.KNNClassifier(n_neighbors=np.int64(2))) == "knn(n_neighbors=2)"
    assert model_text(RandomForestClassifier()) == "RandomForestClassifier()"


plain = st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(max_size=6)
values = st.recursive(
    plain,
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(plain, inner),
    max_leaves=8,
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(values)
def test_any_value_is_read_back(value):
    assert repr(make_value("option", value_text(value))) == repr(value)


PIECES = [
    "nb",
    "vote",
    "bagging",
    "class_weight",
    "estimator",
    "none",
    "1",
    "-.5",
    *"()[]{},=:+'\\ ",
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_gives_a_model_or_our_error(text):
    try:
        spelled = model_text(sg.make_model(text))
    except sg.OptionError as error:
        assert str(error).endswith("^")
    else:
        assert model_text(sg.make_model(spelled)) == spelled
