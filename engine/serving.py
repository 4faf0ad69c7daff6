"""Start the dashboard's server, with its safety settings in force."""

import errno
import ipaddress
import os
import socket
import tomllib
from pathlib import Path
from typing import Any

from engine.errors import SettingsError, StudyError
from engine.experiments.logbook import Untrained, find_with_untrained
from engine.streamlit_internals import run_streamlit
from engine.study.reader import Study

ROOT = Path(__file__).parents[1]
DASHBOARD = ROOT / "dashboard"


def is_loopback(host: str | None) -> bool:
    """Whether only this machine can be meant. No address at all means every interface."""
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def studies_to_open(study: Path | None) -> Path:
    """The study or the folder of studies to serve: the one given, or else ./artifacts, or else the demo."""
    if study is None:
        # A wheel carries the demo inside the dashboard, and a checkout under artifacts.
        for folder in (Path("artifacts"), DASHBOARD / "demo", ROOT / "artifacts" / "demo"):
            if find_with_untrained(folder):
                return folder.resolve()
        raise StudyError("There is no study in ./artifacts, and the demo is missing. Name one: heartgraph serve STUDY.")
    first, *others = find_with_untrained(study) or [study]
    if not others and not Untrained.at(first):
        Study(first)  # says here, not in the browser, why it cannot be opened
    return study.resolve()


def options(address: str | None, port: int | None) -> dict[str, Any]:
    """Streamlit's options: those of the dashboard's config.toml, and where to listen."""
    sections = tomllib.loads((DASHBOARD / ".streamlit" / "config.toml").read_text("utf-8"))
    sections.pop("theme", None)
    chosen = {f"{name}.{key}": value for name, section in sections.items() for key, value in section.items()}
    chosen["server.allowedHosts"] += os.environ.get("STREAMLIT_SERVER_ALLOWED_HOSTS", "").split()
    if address:
        # On all interfaces the machine's names are unknown, and it is sign-in that protects the patients.
        chosen["server.allowedHosts"].append("*" if address in ("0.0.0.0", "::") else address)
        chosen["server.address"] = address
    return chosen if port is None else chosen | {"server.port": port}


def check_free(address: str, port: int | None) -> None:
    """Refuse an address or a port that cannot be bound. Without a port, Streamlit takes a free one from 8501."""
    if port is not None and not 0 < port < 2**16:
        raise SettingsError(f"There is no port {port}. Give --port a number from 1 to 65535.")
    try:
        socket.create_server((address, port or 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET).close()
    except OSError as error:
        if error.errno in (errno.EADDRINUSE, errno.EACCES):
            raise SettingsError(f"Port {port} is in use or reserved. Choose another with --port.") from None
        raise SettingsError(f"This machine has no address {address}. Correct --address, or leave it out.") from None


def serve(study: Path | None, address: str | None, port: int | None) -> None:
    studies, chosen = studies_to_open(study), options(address, port)
    check_free(chosen["server.address"], port)
    os.environ["HEARTGRAPH_STUDIES"] = str(studies)
    flags = [
        f"--{name}={str(item).lower() if isinstance(item, bool) else item}"
        for name, value in chosen.items()
        for item in (value if isinstance(value, list) else [value])
    ]
    run_streamlit(["run", str(DASHBOARD / "Home.py"), *flags])
