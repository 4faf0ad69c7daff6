"""Tables put into real databases, and a relay that can cut the line to one."""

import re
import secrets
import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from threading import Thread
from urllib.parse import quote

import pandas as pd
import pyarrow as pa
from adbc_driver_postgresql import dbapi

from benchmarks.postgres import Postgres
from engine.database_url import located
from engine.sources.warehouse.connection import quoted
from tests.engine.sources.hospital import read

PASSWORD = "Tr0ub@d/or?&=#% é"
ENCODED = quote(PASSWORD, safe="")

USUAL_TYPES = {
    r".*((subject|hadm|person|patient|stay|occurrence|concept)_id|itemid)": "bigint",
    r".*(time|dob|dod)": "timestamp",
    r".*date": "date",
    r"valuenum|value_as_number|numeric_value": "double precision",
    r"hospital_expire_flag|icd_version|anchor_(age|year)|year_of_birth|age": "smallint",
}
"""By a pattern for the column's name. Any other is text."""


def type_of(column, types):
    return next((kind for pattern, kind in types.items() if re.fullmatch(pattern, column, re.IGNORECASE)), "text")


def tables_in(folder):
    files = folder.rglob("*.csv*")
    options = {"dtype": str, "keep_default_na": False, "na_values": ""}
    return {file.name.partition(".")[0]: pd.read_csv(file, **options) for file in files}


@dataclass
class Hospital:
    """A new database, with a role of the same name that can only select."""

    server: Postgres
    name: str

    @classmethod
    def on(cls, server):
        name = f"h{secrets.token_hex(4)}"
        server.run("postgres", f"CREATE DATABASE {name}", f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
        grants = "USAGE ON SCHEMAS", "SELECT ON TABLES"
        server.run(name, *(f"ALTER DEFAULT PRIVILEGES GRANT {grant} TO {name}" for grant in grants))
        return cls(server, name)

    def url(self, query="", password=ENCODED, port=None):
        account = f"{self.name}:{password}" if password else self.name
        return f"postgresql://{account}@127.0.0.1:{port or self.server.port}/{self.name}{query and '?'}{query}"

    def run(self, *commands):
        return self.server.run(self.name, *commands)

    def session(self):
        """A superuser's cursor, for a load that runs beside a reading."""
        return dbapi.connect(self.server.url(self.name), autocommit=True)

    def load(self, tables, schema="cdm", types=USUAL_TYPES):
        with self.session() as connection, connection.cursor() as cursor:
            cursor.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted(schema)}")
            for name, frame in tables.items():
                rows = pa.Table.from_pandas(frame.astype("str"), preserve_index=False)
                cursor.adbc_ingest("given", rows, mode="replace", temporary=True)
                typed = ", ".join(f"{quoted(column)}::{type_of(column, types)} AS {quoted(column)}" for column in frame)
                cursor.execute(f"CREATE TABLE {quoted(schema, name)} AS SELECT {typed} FROM given")
        return self


def sqlite_of(tables, file, types=USUAL_TYPES):
    with closing(sqlite3.connect(file)) as connection, connection:
        for name, frame in tables.items():
            frame.to_sql(name, connection, index=False, dtype={column: type_of(column, types) for column in frame})
    return f"sqlite:///{file}"


def certificate(openssl, stem):
    """Write STEM.crt and STEM.key, self-signed for 127.0.0.1."""
    name = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", f"{stem}.key", "-out", f"{stem}.crt"]
    request = [openssl, "req", "-x509", "-nodes", "-newkey", "rsa:2048", *name, *files]
    subprocess.run(request, check=True, capture_output=True)


def read_url(url, scratch, **options):
    return read(located(url), scratch, **options)


@contextmanager
def relay(port, after, then):
    """Yield a port that leads to a server's. Once a connection has had `after` bytes, it calls `then` and hangs up."""

    def carry(source, target, most=None):
        with suppress(OSError), source:
            while (most is None or most > 0) and (block := source.recv(4096)):
                target.sendall(block)
                most = most and most - len(block)
            if most is not None and most <= 0:
                then()
            target.shutdown(socket.SHUT_RDWR)

    def serve(listener):
        with suppress(OSError):
            while True:
                client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                Thread(target=carry, args=(client, server), daemon=True).start()
                Thread(target=carry, args=(server, client, after), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        Thread(target=serve, args=(listener,), daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)
