"""A database's URL given as `DATA`. It is taken apart once, so that its password is never in the text that is shown."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote

from engine.errors import SettingsError

PASSWORD_VARIABLE = "HEARTGRAPH_DATABASE_PASSWORD"

_SCHEMES = {"postgres": "postgresql", "sqlserver": "mssql", "sqlite3": "sqlite"}
_FILE_SIGNS = {"sqlite": re.compile(b"SQLite format 3\0"), "duckdb": re.compile(b".{8}DUCK", re.DOTALL)}
"""The databases that are one file, with how such a file begins."""
_SCHEME = re.compile(r"(?i)\s*(?:jdbc:)?([a-z][a-z\d]+)(?:\+\w+)?:(?=/)")
_HOST = r"(?:[\w.%-]*|\[[\w:.%]+\])(?::\d*)?"
_OPTION = r"[\w +.-]+=[^&]*"
_SERVER = re.compile(
    rf"//(?:(?P<user>[^:/?]*)(?::(?P<password>[^/?]*))?@)?(?P<hosts>{_HOST}(?:,{_HOST})*)"
    rf"(?:/(?P<database>[^?@;]*))?(?:\?(?P<options>(?:(?:{_OPTION})?&)*(?:{_OPTION})?))?"
)
_SECRET = re.compile(r"(?i)password|pwd|secret")
_USUAL = re.compile(r"ssl[a-z]+|host|port|user|dbname|database|options|application_name|connect_timeout")
_MALFORMED = (
    "The database's URL should be text such as postgresql://reader@host:5432/warehouse?schema=cdm, with any password "
    f"percent-encoded or put in {PASSWORD_VARIABLE}."
)


@dataclass(frozen=True)
class DatabaseUrl:
    scheme: str
    database: str
    """Its name on the server, or the path of its file."""
    user: str = ""
    hosts: str = ""
    """With their ports, as written."""
    schemas: tuple[str, ...] = ()
    options: dict[str, str] = field(default_factory=dict)
    """For the driver, such as `sslmode`."""
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    """The options that are passwords, and unusual ones that follow: after a bare &, they may be the rest of one."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Take a URL apart. One that could be read in two ways is refused unquoted: any part may be a password's."""
        if not (start := _SCHEME.match(text)):
            raise SettingsError(_MALFORMED)
        scheme, rest = _SCHEMES.get(start[1].lower(), start[1].lower()), text[start.end() :].strip()
        if scheme in _FILE_SIGNS:
            path, _, query = rest.removeprefix("//").partition("?")
            if re.match(r"[^/]*:.*@", path):
                raise SettingsError(f"A {scheme} database is a file, and has no password. Give {scheme}:///PATH.")
            parts = {"database": quote(_file_of(unquote(path))), "options": query}
        elif server := _SERVER.fullmatch(rest):
            parts = server.groupdict("")
        else:
            raise SettingsError(_MALFORMED)
        pairs = [(unquote(key), unquote(value)) for key, _, value in _pairs(parts["options"])]
        schemas = [name.strip() for key, value in pairs if _is_schema(key) for name in value.split(",") if name.strip()]
        options: dict[str, str] = {}
        secrets: dict[str, str] = {}
        for key, value in (pair for pair in pairs if not _is_schema(pair[0])):
            if _SECRET.search(key):
                secrets[key.lower()] = value
            else:
                (secrets if secrets and not _USUAL.fullmatch(key) else options)[key] = value
        if password := parts.get("password"):
            secrets.setdefault("password", unquote(password))
        user = options.pop("user", unquote(parts.get("user", "")))
        return cls(scheme, unquote(parts["database"]), user, parts.get("hosts", ""), tuple(schemas), options, secrets)

    @property
    def is_file(self) -> bool:
        return self.scheme in _FILE_SIGNS

    @property
    def password(self) -> str:
        """The URL's, or else the environment's. Without either, the driver looks in its own file."""
        return self.secrets.get("password") or os.environ.get(PASSWORD_VARIABLE, "")

    def for_driver(self) -> str:
        """Return the URL with its passwords. It must never be shown."""
        options = {key: value for key, value in (self.options | self.secrets).items() if key != "password"}
        return self._written(options, self.password)

    def _written(self, options: dict[str, str], password: str = "") -> str:
        """Return the URL with these options in place of its own."""
        if self.is_file:
            start = f"{self.scheme}:///{quote(self.database, safe='/ ')}"
        else:
            account = quote(self.user, safe="") + (f":{quote(password, safe='')}" if password else "")
            start = f"{self.scheme}://{f'{account}@' if account else ''}{self.hosts}/{quote(self.database, safe='')}"
        query = "&".join(f"{quote(key)}={quote(value, safe='/,')}" for key, value in options.items())
        return f"{start}?{query}" if query else start

    def __str__(self) -> str:
        """The URL without its passwords."""
        return self._written(({"schema": ",".join(self.schemas)} if self.schemas else {}) | self.options)


Data = Path | DatabaseUrl
"""Where records are."""


def _pairs(query: str) -> list[tuple[str, str, str]]:
    return [option.partition("=") for option in query.split("&") if option]


def _is_schema(key: str) -> bool:
    return key.lower() in ("schema", "schemas", "currentschema")


def _file_of(path: str) -> str:
    """Return the file meant by what follows `sqlite://`. SQLAlchemy reads /a/b.db as relative; others do not."""
    relative = path.removeprefix("/")
    return relative if relative.startswith("/") or Path(relative).exists() or not Path(path).exists() else path


def is_url(text: str) -> bool:
    """Say whether text is a URL, even one that `Path` has mangled, or a driver's connection string with a password."""
    return bool(_SCHEME.match(text) or re.search(r"(?i)(^|[\s;?&])(password|pwd)\s*=|:[^/]*@[^/]+/", text)) and (
        not os.path.exists(text)  # noqa: PTH110 - which takes any text, however long
    )


def without_password(text: str) -> str:
    """Return a command's argument as it may be shown."""
    option, equals, value = text.partition("=") if text.startswith("--") else ("", "", text)
    if not is_url(value):
        return text
    try:
        url = DatabaseUrl.parse(value)
    except SettingsError:
        return f"{option}{equals}URL" if "@" in value or _SECRET.search(value) else text
    return f"{option}{equals}{url}" if url.secrets else text


def located(data: str | Path) -> Data:
    """Return what `DATA` stands for: a folder or file of records, or a database, which may be given as its file."""
    if is_url(str(data)):
        return DatabaseUrl.parse(str(data))
    if (path := Path(data)).is_file() and os.access(path, os.R_OK):
        with path.open("rb") as file:
            start = file.read(16)
        if scheme := next((scheme for scheme, sign in _FILE_SIGNS.items() if sign.match(start)), None):
            return DatabaseUrl(scheme, str(path))
    return path
