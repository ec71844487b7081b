"""Whatever the manual of a released version showed still works."""

import pytest
from released.record import CHECKSUMS, checksum_line
from released.surface import OUTPUTS, PARTS, TABLES, broken_promises, is_shown
from storage.fields import RELEASED
from support import require_onnx

from secondguess.cli.app import find_commands


@pytest.mark.parametrize("part", PARTS)
def test_nothing_released_is_lost(part, tmp_path, monkeypatch):
    if part == "outputs":
        require_onnx()
    monkeypatch.chdir(tmp_path)
    current, lists = set(PARTS[part]()), sorted(RELEASED.glob(f"*/{part}.txt"))
    assert lists
    for path in lists:
        broken = broken_promises(set(path.read_text("utf-8").splitlines()), current)
        assert not broken, "\n".join([f"Users of {path.parent.name} would be broken:", *broken])


def test_every_command_that_prints_figures_has_a_line():
    listed = {line.split()[0] for line in [*OUTPUTS, *TABLES]}
    assert listed == set(find_commands()) - {"serve", "compile"}


def test_the_lists_of_released_versions_never_change():
    paths = [*RELEASED.glob("*/*.txt"), *RELEASED.glob("*/*.json")]
    assert set(map(checksum_line, paths)) == set(CHECKSUMS.read_text().splitlines())


def test_additions_pass_but_losses_and_new_requirements_do_not():
    released = {"sg.f", "sg.f(a) is required", "sg.f(b) defaults to 1"}
    assert not broken_promises(released, released | {"sg.g", "sg.g(a) is required"})
    assert not broken_promises(released, released - {"sg.f(a) is required"})
    assert broken_promises(released, {"sg.f", "sg.f(b) defaults to 2"}) == ["sg.f(b) defaults to 1"]
    assert broken_promises(released, released | {"sg.f(c) is required"}) == ["sg.f(c) is required"]


def test_only_columns_and_flags_that_the_manual_names_are_recorded():
    code = "secondguess tune --folds 2\nlog_loss"
    assert is_shown("secondguess tune --folds takes a value", code)
    assert not is_shown("secondguess tune --fold", code)
    assert is_shown("`tune rows.csv` has the CSV column log_loss", code)
    assert not is_shown("`tune rows.csv` has the CSV column loss", code)
