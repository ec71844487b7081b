"""A PostgreSQL server of the tests' own, on a Unix socket in a temporary folder."""

import atexit
import os
import shutil
import subprocess
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

from support import needs

# Debian keeps the server's programs off the path.
_FOUND = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))[::-1]]
PROGRAMS = next((Path(path).resolve().parent for path in _FOUND if path), None)
HAS_POSTGRES = bool(PROGRAMS and find_spec("sqlalchemy") and find_spec("psycopg"))
needs_postgres = needs(HAS_POSTGRES, "needs PostgreSQL's server, SQLAlchemy and psycopg")
PASSWORD = "Tr0ub@dor/x:y 9z%&q"


@cache
def socket_folder():
    """It starts on first use, once in each process, and stops when that ends."""
    folder = Path(tempfile.mkdtemp(prefix="postgres-"))
    (folder / "password").write_text(PASSWORD)
    owner = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    if owner:
        shutil.chown(folder, owner)

    def run(program, *arguments):
        command = [PROGRAMS / program, "-D", folder / "data", *arguments]
        subprocess.run(command, user=owner, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    login = ["-U", "ann", "-A", "password", "--pwfile", folder / "password"]
    run("initdb", *login, "-E", "UTF8", "--locale", "C", "--no-sync")
    options = f"-k {folder} -c listen_addresses= -p 5432 -c fsync=off -c timezone=Asia/Tokyo"
    run("pg_ctl", "start", "-w", "-l", folder / "log", "-o", options)
    atexit.register(shutil.rmtree, folder)
    atexit.register(run, "pg_ctl", "stop", "-m", "immediate")
    return folder


def address(password=PASSWORD):
    return f"postgresql://ann:{quote(password, safe='')}@:5432/postgres?host={socket_folder()}"


def connect():
    import psycopg

    login = {"user": "ann", "password": PASSWORD, "dbname": "postgres"}
    return psycopg.connect(host=str(socket_folder()), port=5432, autocommit=True, **login)
