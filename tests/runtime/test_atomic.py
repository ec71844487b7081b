import errno
import os
import signal
import subprocess
import sys

import pytest

from secondguess import DataError
from secondguess.runtime.atomic import replacing


@pytest.fixture
def old(tmp_path):
    (tmp_path / "file").write_text("old")
    return tmp_path / "file"


def test_a_link_is_followed_and_permissions_are_kept(old):
    old.chmod(0o600)
    link = old.with_name("link")
    link.symlink_to(old)
    with replacing(link) as file:
        file.write(b"new")
    assert link.is_symlink() and old.read_text() == "new" and old.stat().st_mode & 0o777 == 0o600


def test_a_full_disk_leaves_the_old_file_and_no_draft(old, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(DataError, match="cannot be written: No space"), replacing(old) as file:
        file.write(b"new")
    assert [path.read_text() for path in old.parent.iterdir()] == ["old"]


def test_a_kill_leaves_the_old_file(old):
    script = (
        "import signal, sys; from secondguess.runtime.atomic import replacing\n"
        "with replacing(sys.argv[1]) as file:\n"
        "    file.write(b'new'); file.flush(); signal.raise_signal(signal.SIGKILL)"
    )
    assert subprocess.run([sys.executable, "-c", script, old]).returncode == -signal.SIGKILL
    assert old.read_text() == "old"


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_that_ends_the_command_leaves_no_draft(old, name):
    script = (
        "import signal, sys; from secondguess.runtime.atomic import replacing\n"
        f"signal.signal(signal.{name}, signal.SIG_DFL)\n"
        "with replacing(sys.argv[1]) as file:\n"
        f"    file.write(b'new'); file.flush(); signal.raise_signal(signal.{name})"
    )
    assert subprocess.run([sys.executable, "-c", script, old]).returncode == -getattr(signal, name)
    assert [path.read_text() for path in old.parent.iterdir()] == ["old"]


def test_the_handlers_of_signals_are_put_back(old):
    before = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    with replacing(old):
        pass
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == before


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with replacing(tmp_path / "pipe") as file:
        file.write(b"new")
    assert os.read(reader, 10) == b"new"
    os.close(reader)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(DataError, match="Create its folder"), replacing(tmp_path / "no" / "file"):
        pass
