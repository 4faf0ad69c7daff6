"""A graph laid out in advance, in columns, so that it needs no physics and no two names overlap."""

import textwrap
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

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
    """The heights of evenly spaced nodes, centred on 0."""
    return (np.arange(count) - (count - 1) / 2) * step


def caption(name: str, ending: str = "") -> str:
    """A name cut to fit beside its node. The `ending`, such as a value, is kept."""
    ending = textwrap.shorten(ending, _NAME_LENGTH // 2, placeholder="…")
    room = _NAME_LENGTH - len(ending)
    return f"{name if len(name) <= room else name[: room - 1].rstrip() + '…'} {ending}".strip()
