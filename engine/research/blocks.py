"""What a section is made of. Every string is plain text, which whoever draws a block must escape."""

import re
from dataclasses import dataclass
from typing import Literal

import pandas as pd
from plotly.graph_objects import Figure


@dataclass(frozen=True)
class Text:
    text: str
    tone: Literal["plain", "heading", "finding", "caution", "note"] = "plain"
    """A finding is a section's conclusion. A note is small print."""


@dataclass(frozen=True)
class Card:
    label: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class Cards:
    cards: list[Card]


@dataclass(frozen=True)
class Table:
    title: str
    """Its own on a page, since it also names the download."""
    shown: pd.DataFrame
    """Cells as they are to be read. The index is ignored."""
    caption: str = ""
    data: pd.DataFrame | None = None
    """The unrounded numbers behind `shown`, for the download."""
    sortable: bool = False
    """For long tables of numbers, which a page shows in a scrolling grid."""

    @property
    def download(self) -> pd.DataFrame:
        return self.shown if self.data is None else self.data

    def file_stem(self, topic: str = "") -> str:
        """`topic`, such as a task's name, tells apart the downloads of tables with one title."""
        return re.sub(r"[^a-z0-9]+", "-", f"heartgraph {self.title} {topic}".lower())[:120].strip("-")


@dataclass(frozen=True)
class Chart:
    title: str
    figure: Figure
    caption: str = ""
    half: bool = False
    """Whether it may share a line with a neighbouring half."""


@dataclass(frozen=True)
class Blank:
    """The place of something that cannot be computed."""

    title: str
    reason: str
    half: bool = False


Block = Text | Cards | Table | Chart | Blank


def lines(blocks: list[Block]) -> list[list[Block]]:
    """The blocks a line at a time, with neighbouring halves in pairs."""
    laid: list[list[Block]] = []
    room = False
    for block in blocks:
        half = isinstance(block, Chart | Blank) and block.half
        if half and room:
            laid[-1].append(block)
        else:
            laid.append([block])
        room = half and not room
    return laid
