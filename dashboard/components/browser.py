"""The few things that only the browser can do. Their code is in dashboard/scripts."""

import base64
import secrets
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import streamlit as st


@cache
def script(name: str) -> Callable[..., Any]:
    """Return the Streamlit component that runs a script."""
    code = (Path(__file__).parents[1] / "scripts" / f"{name}.js").read_text(encoding="utf-8")
    return st.components.v2.component(f"heartgraph_{name}", js=code, isolate_styles=False)


def scroll_to_top_for(subject: str) -> None:
    """Start at the top of the page whenever the `subject` changes."""
    script("scroll")(key="unseen scroll", data={"subject": subject})


def save_file(name: str, mime: str, content: bytes) -> None:
    file = {"name": name, "mime": mime, "once": secrets.token_hex(8), "content": base64.b64encode(content).decode()}
    script("save")(key="unseen file", data=file)
