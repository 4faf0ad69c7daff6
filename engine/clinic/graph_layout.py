"""A graph laid out in advance, in columns, so that it needs no physics and no two names overlap."""

import re
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from engine.clinic.patient import PATH_STEP
from engine.schema import Kind

ROW = 27
"""Pixels from one name to the next."""
_NAME_LENGTH = 42

Side = Literal["left", "right", "centre"]


@dataclass(frozen=True)
class Node:
    id: str
    kind: Kind | Literal["stay"]
    caption: str
    tooltip: str
    x: float
    y: float
    side: Side
    """Where the caption goes."""
    weight: float = 0.0
    """From 0 to 1; it sets the size."""
    hollow: bool = False
    effect: str = ""
    """Such as "+1.4", written between the node and its caption."""


@dataclass(frozen=True)
class Link:
    source: str
    target: str
    strength: float
    """From 0 to 1; it sets the width and the opacity."""


@dataclass(frozen=True)
class GraphLayout:
    nodes: list[Node]
    links: list[Link]
    headings: list[tuple[str, float]] = field(default_factory=list)
    """Each starts a part of its own, at that height."""
    notes: list[str] = field(default_factory=list)
    """What is left out."""


def column(count: int, step: float = ROW) -> np.ndarray:
    """Return the heights of evenly spaced nodes, centred on 0."""
    return (np.arange(count) - (count - 1) / 2) * step


def _shortened(text: str, length: int) -> str:
    """Cut text to a length, between words where that keeps most of it, and never inside a bracket."""
    if len(text) <= length:
        return text
    kept = text[: length - 1]
    if (space := text.rfind(" ", 0, length)) >= length / 2:
        kept = kept[:space]
    while sum(map(kept.count, "([")) > sum(map(kept.count, ")]")):
        kept = re.sub(r"[(\[][^(\[]*$", "", kept)
    return kept.rstrip(" ,;:-/") + "…" if kept else ""


def caption(name: str, ending: str = "") -> str:
    """Return a name cut to fit beside its node, followed by an `ending` such as its value. Of a name that is a
    path from the general to the particular, as in eICU, only the last step is kept."""
    if PATH_STEP in name:
        step = name.rpartition(PATH_STEP)[2]
        name = step[:1].upper() + step[1:]
    ending = _shortened(ending, _NAME_LENGTH * 3 // 5)
    length = _NAME_LENGTH - len(ending)
    name = _shortened(name, length) or _shortened(re.sub(r"[()\[\]]", "", name), length)  # it began with a bracket
    return f"{name} {ending}".strip()
