"""Keep a study's text as text: in Markdown, which Streamlit renders in nearly every string, and in HTML templates."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import streamlit as st
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from engine import wording as words
from engine.clinic.medicines import CHANGES
from engine.figures import theme
from engine.wording.plain import merged_brackets

# Links, emoji and icons are found after escapes are undone, so these also get an invisible word joiner.
_FOUND_LATER = re.compile(r"(www(?=\.)|@|:(?=//|[^\s:]+:))", re.IGNORECASE)


def plain(text: object) -> str:
    """Return text from a study, made safe for `st.markdown`, captions, alerts, headings, labels and help."""
    unlinked = _FOUND_LATER.sub("\\1\u2060", " ".join(str(text).split()))
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", unlinked)


@cache
def templates() -> Environment:
    """Return the templates, which escape every value put into them."""
    loader = FileSystemLoader(Path(__file__).parents[1] / "templates")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, auto_reload=False)
    environment.globals.update(words=words, theme=theme, merged_brackets=merged_brackets, drug_changes=CHANGES)
    return environment


def piece(macro: str, *values: Any, **options: Any) -> Markup:
    """Render one of the macros in pieces.html."""
    return Markup(getattr(templates().get_template("pieces.html").module, macro)(*values, **options))


def show_piece(macro: str, *values: Any, **options: Any) -> None:
    st.html(str(piece(macro, *values, **options)))
