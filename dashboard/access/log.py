"""The log of who saw what."""

import json
import os
import time
from datetime import UTC, datetime
from pathlib import Path

import streamlit as st


def _append(log: Path, entry: dict[str, object] | None) -> None:
    """Without an entry, it only proves that the log can be opened."""
    log.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        if entry:
            file.write(f"{json.dumps({'time': datetime.now(UTC).isoformat(timespec='seconds')} | entry)}\n".encode())


def logged(log: Path, study: Path, subject_id: str | None, what: str, every_time: bool = False) -> bool:
    """Append one line, or say that it cannot be done. Every click reruns the page, so repeats count once a minute."""
    who = {"email": st.user.get("email"), "account": st.user.get("sub")}
    entry: dict[str, object] = {**who, "study": str(study.resolve()), "subject_id": subject_id, "what": what}
    written, key, minute = st.session_state.setdefault("access_logged", {}), (log, *entry.values()), time.time() // 60
    try:
        _append(log.expanduser(), entry if every_time or written.get(key) != minute else None)
    except OSError:
        st.error("The access log cannot be written, so no patient is shown. Ask whoever runs this server to fix it.")
        return False
    written[key] = minute
    return True
