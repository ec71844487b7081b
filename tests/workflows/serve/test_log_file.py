"""The log's file: rotation, a full disk, and who may read it."""

import gzip
import json
import os
import resource
import shutil
import signal
import time
from contextlib import closing

import pytest
from workflows.serve.calls import BODY, ROWS, call, exchange, request_bytes, serving

from secondguess.workflows.serve.limits import Refusal
from secondguess.workflows.serve.log_file import LogFile


def line(number):
    return b'{"served at": "2024-01-01T00:00:00.000+00:00", "id": %d}\n' % number


def ids_in(*texts):
    """A copy may end within a line."""
    rows = [json.loads(x) for text in texts for x in text.split(b"\n")[:-1]]
    return sorted(json.loads(x["other keys"])["id"] if "other keys" in x else x["id"] for x in rows)


def contents(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def rename(log, old, process):
    log.rename(old)


def rename_and_hang_up(log, old, process):
    log.rename(old)
    log.touch()
    process.send_signal(signal.SIGHUP)


def compress(log, old, process):
    log.rename(old)
    old.with_name(f"{old.name}.gz").write_bytes(gzip.compress(old.read_bytes()))
    old.unlink()


def copy_and_truncate(log, old, process):
    shutil.copyfile(log, old)
    time.sleep(0.02)  # Rows go on coming, as they do while logrotate waits for the disk.
    os.truncate(log, 0)


@pytest.fixture(scope="module")
def running(model, tmp_path_factory):
    log = tmp_path_factory.mktemp("logs") / "served.jsonl"
    with serving(model, "--log", log) as server:
        yield log, *server


def under_load(port, ids):
    requests = (request_bytes(json.dumps(ROWS[x % 200] | {"id": x}).encode()) for x in ids)
    for position, status, _ in exchange(port, requests, 32):
        assert status == 200
        yield ids[position]


@pytest.mark.parametrize("rotate", [rename, rename_and_hang_up, compress, copy_and_truncate])
def test_rotation_under_load_loses_no_row(running, rotate):
    log, process, port = running
    for path in log.parent.iterdir():
        path.unlink()
    for count, _ in enumerate(under_load(port, range(1500)), 1):
        if count % 250 == 0 and count < 1500:
            rotate(log, log.with_name(f"{log.name}.{count}"), process)
    paths = list(log.parent.iterdir())
    found = ids_in(*map(contents, paths))
    # A row may be compressed in the moment between its being written and moved to the new file.
    assert (sorted(set(found)) if rotate is compress else found) == list(range(1500))
    assert len(paths) == 6 and log.stat().st_mode & 0o777 == 0o600


def test_rows_that_are_sent_after_the_log_is_deleted_are_in_a_new_one(running):
    log, _, port = running
    for count, _ in enumerate(under_load(port, range(600))):
        if count == 200:
            log.unlink()
    assert set(ids_in(log.read_bytes())) >= set(range(200 + 32, 600))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.jsonl"


def test_a_row_written_as_the_file_is_moved_goes_to_the_new_one(path, monkeypatch):
    moves, write = [path.with_name("old")], LogFile._write

    def late(self, data):
        if moves:
            path.rename(moves.pop())
        write(self, data)

    with closing(LogFile(path)) as log:
        log.append(line(0))
        monkeypatch.setattr(LogFile, "_write", late)
        log.append(line(1))
    assert (path.with_name("old").read_bytes(), path.read_bytes()) == (line(0), line(1))


@pytest.mark.parametrize("n_copied", [0, 70, 2 * len(line(0)), 4 * len(line(0))])
@pytest.mark.parametrize("n_later", [0, 1])
@pytest.mark.parametrize(("suffix", "pack"), [("1", bytes), ("1.gz", gzip.compress)])
def test_what_a_copy_lacks_is_written_again(path, n_copied, n_later, suffix, pack):
    path.with_name("log.jsonl.2").write_bytes(line(9) * 9)
    with closing(LogFile(path)) as log:
        log.append(line(0))
        log.append(line(1) + line(2) + line(3))
        path.with_name(f"log.jsonl.{suffix}").write_bytes(
            pack(copy := path.read_bytes()[:n_copied])
        )
        os.truncate(path, 0)
        log.append(line(4) * n_later)
    assert ids_in(copy, path.read_bytes()) == list(range(4 + n_later))


def test_a_log_that_is_only_emptied_stays_so_and_that_is_told(path, caplog):
    with closing(LogFile(path)) as log:
        log.append(line(0))
        os.truncate(path, 0)
        log.append(line(1))
    assert path.read_bytes() == line(1) and "rotate it by renaming" in caplog.text


def test_another_file_in_the_logs_place_is_left_alone(path):
    with closing(LogFile(path)) as log:
        path.with_name("notes").write_text("Notes")
        path.with_name("notes").replace(path)
        with pytest.raises(Refusal, match="another file"):
            log.append(line(0))
        assert path.read_text() == "Notes"
        path.unlink()
        log.check()
        assert not log.has_failed and path.read_bytes() == b""


@pytest.mark.parametrize(("before", "after"), [(None, 0o600), (0o644, 0o600), (0o640, 0o640)])
def test_others_cannot_read_it(path, before, after):
    if before:
        path.write_bytes(line(0))
        path.chmod(before)
    with closing(LogFile(path)) as log:
        log.append(line(1))
    assert path.stat().st_mode & 0o777 == after
    assert ids_in(path.read_bytes()) == ([0, 1] if before else [1])


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_health_fails_while_the_disk_is_full_and_recovers_by_itself(model, path):
    with serving(model, "--log", path) as (process, port):
        limits = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1000, limits[1]))
        statuses = [call(port, "/predict", BODY)[0] for _ in range(20)]
        status, reply = call(port, "/health")
        assert statuses[-1] == status == 503 and "cannot write its log" in reply["detail"]
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)
        assert call(port, "/health")[0] == 200
        process.terminate()
        failed, recovered = process.stderr.read().splitlines()
    assert "Cannot write" in failed and "again" in recovered
    assert len([json.loads(x) for x in path.read_text().splitlines()]) == statuses.count(200) > 0
