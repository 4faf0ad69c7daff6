"""The two logs: who saw what, and the server's own, of unexpected errors."""

import json
import logging
import os
import time
import traceback
from datetime import UTC, datetime
from pathlib import Path

import streamlit as st

server_log = logging.getLogger("heartgraph")


def log_failure(error: Exception, where: str) -> None:
    """Log an error's type and its lines of code. Its message is left out, since it can hold a patient's values."""
    lines = "".join(traceback.format_tb(error.__traceback__))
    server_log.error("%s %s:\n%s", type(error).__name__, where, lines)


def log_access(log: Path, study: Path, subject_id: str | None, what: str, every_time: bool = False) -> bool:
    """Append a line to the access log, and give True. If it cannot be written, say so on the page and give False.

    Every click reruns the page, so a repeated line is written once a minute. The log must still open each time.
    """
    entry = {"email": st.user.get("email"), "account": st.user.get("sub")}
    entry |= {"study": str(study.resolve()), "subject_id": subject_id, "what": what}
    last_written = st.session_state.setdefault("access_logged", {})
    key, minute, log = (log, *entry.values()), time.time() // 60, log.expanduser()
    try:
        log.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            if every_time or last_written.get(key) != minute:
                line = json.dumps({"time": datetime.now(UTC).isoformat(timespec="seconds")} | entry)
                file.write(f"{line}\n".encode())
    except OSError:
        st.error("The access log cannot be written, so no patient is shown. Ask whoever runs this server to fix it.")
        return False
    last_written[key] = minute
    return True
