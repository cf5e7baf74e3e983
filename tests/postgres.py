"""A real Postgres server in a temporary folder, on a Unix socket and on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

PASSWORD = "s3cr@t%word"
URL_PASSWORD = "s3cr%40t%25word"


def programs():
    """The folder of `initdb`, or None. Debian keeps it off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return Path(found).resolve().parent if found else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="tracker-pg-"))
        self.port = free_port()
        self.user = "nobody" if os.geteuid() == 0 else None  # Postgres refuses to run as root
        (self.folder / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(self.folder, self.user)
        options = [
            "-U",
            "lab",
            "--pwfile=password",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        self._run("initdb", "-D", "data", "--locale=C", *options)
        settings = f"-p {self.port} -k {self.folder} -c listen_addresses=127.0.0.1"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-o", settings, "-w", "start")

    def _run(self, program, *arguments):
        command = [programs() / program, *arguments]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)

    def url(self, name):
        return f"postgresql://lab:{URL_PASSWORD}@127.0.0.1:{self.port}/{name}"

    def by_socket(self, url):
        return url.replace(f"127.0.0.1:{self.port}", "") + f"?host={self.folder}&port={self.port}"

    def new_database(self):
        import psycopg

        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def crash_and_restart(self):
        self._run("pg_ctl", "-D", "data", "-l", "log", "-m", "immediate", "-w", "restart")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")
        shutil.rmtree(self.folder)
