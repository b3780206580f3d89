"""A PostgreSQL server for the tests: on loopback, with a password, in a temporary folder."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import stat
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg

# The data is thrown away, so it need not survive a loss of power.
SETTINGS = ["fsync=off", "listen_addresses=127.0.0.1", "unix_socket_directories=", "autovacuum=off"]


class PostgresServer:
    def __init__(self):
        self.password, self.port = secrets.token_hex(), free_port()

    def url(self, database="postgres"):
        return f"postgresql://needlr:{self.password}@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    @contextmanager
    def database(self):
        """The URL of a new, empty database."""
        name = f"test_{secrets.token_hex(8)}"
        self.execute(f"CREATE DATABASE {name}")
        yield self.url(name)
        self.execute(f"DROP DATABASE {name} WITH (FORCE)")

    @contextmanager
    def running(self):
        with tempfile.TemporaryDirectory(prefix="needlr-postgres-") as name:
            folder = Path(name)
            programs, account = find_programs(), {}
            if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
                nobody = pwd.getpwnam("nobody")
                account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
                os.chown(folder, nobody.pw_uid, nobody.pw_gid)
                programs = open_to_others(programs, folder)
            (folder / "password").write_text(self.password)
            (folder / "password").chmod(0o644)
            initdb = [programs / "initdb", "--username=needlr", "--pwfile=password", "--no-sync"]
            initdb += ["--auth=password", "--encoding=UTF8", "--locale=C", "data"]
            subprocess.run(initdb, cwd=folder, check=True, **account)
            postgres = [programs / "postgres", "-D", "data", "-p", str(self.port)]
            postgres += [f"--{setting}" for setting in SETTINGS]
            with (
                (folder / "log").open("w") as log,
                subprocess.Popen(postgres, cwd=folder, stderr=log, **account) as process,
            ):
                try:
                    while not self._answers():
                        assert process.poll() is None, (folder / "log").read_text()
                        time.sleep(0.05)
                    yield self
                finally:
                    process.send_signal(signal.SIGQUIT)

    def _answers(self):
        try:
            self.execute("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def find_programs():
    postgres = shutil.which("postgres")
    assert postgres, "Run `make test-postgres`, or put `postgres` on PATH."
    return Path(postgres).resolve().parent


def open_to_others(programs, folder):
    """The folder of programs, or a copy in `folder` if it is in a private place such as /root."""
    if all(parent.stat().st_mode & stat.S_IXOTH for parent in (programs, *programs.parents)):
        return programs
    copy = folder / "installation"
    shutil.copytree(programs.parent, copy, symlinks=True, ignore=shutil.ignore_patterns("include"))
    subprocess.run(["chmod", "-R", "a+rX", copy], check=True)
    return copy / programs.name
