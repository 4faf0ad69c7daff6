"""A real PostgreSQL on loopback, in a scratch folder, for the tests and the benchmark."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.browser import free_port

OWNER = "owner"
"""The superuser, who needs no password. Every other role does."""


def programs() -> Path | None:
    """Return the folder of PostgreSQL's server programs. Debian keeps them off the PATH."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(initdb).resolve().parent if initdb else None


@dataclass(frozen=True)
class Postgres:
    programs: Path
    folder: Path
    port: int

    def url(self, database: str, user: str = OWNER) -> str:
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def psql(self, database: str, *commands: str) -> list[str]:
        """Return the command line that runs some SQL as the superuser, and prints bare rows."""
        options = ["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1"]
        return [str(self.programs / "psql"), *options, self.url(database), *(f"--command={sql}" for sql in commands)]

    def run(self, database: str, *commands: str) -> str:
        return subprocess.run(self.psql(database, *commands), check=True, stdout=subprocess.PIPE, text=True).stdout


@contextmanager
def running_postgres(programs: Path, *settings: str) -> Iterator[Postgres]:
    """Start a server whose `settings` are such as "ssl=on", and remove it afterwards. It refuses to run as root."""
    with tempfile.TemporaryDirectory(prefix="postgres-") as scratch:
        server = Postgres(programs, Path(scratch), free_port())
        account: dict[str, Any] = {"cwd": scratch, "user": "nobody" if os.getuid() == 0 else None}
        shutil.chown(scratch, account["user"] or os.getuid())
        initdb = [str(programs / "initdb"), scratch, "--no-sync", "--encoding=UTF8", "--locale=C", "--username", OWNER]
        subprocess.run(initdb, check=True, capture_output=True, **account)
        rules = f"host all {OWNER} 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        (server.folder / "pg_hba.conf").write_text(rules)
        settings += ("listen_addresses=127.0.0.1", f"port={server.port}", "unix_socket_directories=", "fsync=off")
        command = [str(programs / "postgres"), "-D", scratch, *(f"--{setting}" for setting in settings)]
        with (server.folder / "log").open("w") as log, subprocess.Popen(command, stderr=log, **account) as process:
            try:
                while subprocess.run([programs / "pg_isready", "-q", "-d", server.url("postgres")]).returncode:
                    if process.poll() is not None:
                        raise RuntimeError((server.folder / "log").read_text())
                    time.sleep(0.1)
                yield server
            finally:
                process.send_signal(signal.SIGQUIT)  # its way to stop at once
