import inspect
import io
import pickle

import pytest
from typer.main import get_command

import secondguess as sg
from secondguess.cli.app import make_app
from secondguess.cli.main import run
from secondguess.io.datasets import ReadOptions
from secondguess.runtime.errors import argument_for

AMBIGUOUS = "day,y\n01/02/2024,a\n03/04/2024,b\n"
# The result's methods and attributes stand for these.
ONLY_FLAGS = {"format", "report", "fail-on-alarm", "fail-unless-better"}


def test_python_is_told_the_argument_and_the_command_line_is_not(tmp_path, capsys):
    with pytest.raises(sg.DataError, match=r"--date-order mdy\. \(In Python: date_order=\)$"):
        sg.read_table(io.StringIO(AMBIGUOUS))
    (tmp_path / "t.csv").write_text(AMBIGUOUS)
    assert run(["inspect", str(tmp_path / "t.csv")]) == 2
    assert capsys.readouterr().err.endswith("--date-order mdy.\n")


def test_a_notice_is_too(caplog):
    sg.inspect(io.StringIO("x,y\n1,a\n2,b\n"))
    assert "Choose another with --target. (In Python: y=)" in caplog.text


@pytest.mark.parametrize(
    ("message", "hint"),
    [
        ("Leave out --as-is or --no-prepare.", " (In Python: as_is=, prepare=False)"),
        ("The model's column 'a --b' needs --drop.", " (In Python: drop=)"),
        ("Give --in-order (time=True).", ""),
        ("A well--known cause.", ""),
    ],
)
def test_a_message_has_one_hint_however_it_is_passed_on(message, hint):
    error = pickle.loads(pickle.dumps(sg.OptionError(message)))
    assert str(sg.DataError(f"{error} More.")) == f"{message} More.{hint}"


def test_every_flag_has_its_argument():
    unknown = []
    for name, command in get_command(make_app()).commands.items():
        taken = {*inspect.signature(getattr(sg, name)).parameters, *ReadOptions.__annotations__}
        for flag in (x[2:] for option in command.params for x in option.opts if x[:2] == "--"):
            if flag not in ONLY_FLAGS and argument_for(flag).split("=")[0] not in taken:
                unknown.append((name, flag))
    assert not unknown
