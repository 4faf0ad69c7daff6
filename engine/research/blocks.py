"""What a section is made of. Every string is plain text, which whoever draws a block must escape."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd
from plotly.graph_objects import Figure

from engine.display import Displayed
from engine.evaluation.estimate import Estimate
from engine.wording import NOTHING, interval, rounded, written

if TYPE_CHECKING:
    from engine.figures.printing import Form

Subject = Mapping[str, str]
"""What some blocks are about, such as {"task": "30-day readmission", "model": "SeqGNN"}."""
Writer = Callable[[Any], str]
"""A function that writes one value as a cell."""
Layout = Callable[[pd.DataFrame], pd.DataFrame]
"""A function that turns a table's numbers into the cells that a reader sees."""


def slug(words: str, longest: int = 40) -> str:
    """The words in lower case, joined by hyphens, for a file's name."""
    return re.sub(r"[\W_]+", "-", words.lower())[:longest].strip("-")


def file_stem(title: str, subject: Subject) -> str:
    return "-".join(["heartgraph", *filter(None, map(slug, (title, *subject.values())))])


def formatted(formats: Mapping[str, Writer]) -> Layout:
    """A layout that keeps every column, and writes each named one with its function."""
    return lambda frame: frame.assign(**{name: frame[name].map(write) for name, write in formats.items()})


@dataclass(frozen=True)
class Text(Displayed):
    text: str
    tone: Literal["plain", "heading", "finding", "caution", "note"] = "plain"
    """A finding is a section's conclusion. A note is small print."""


@dataclass(frozen=True)
class Card:
    """A headline number with its label, and its interval or a note below."""

    label: str
    figure: Estimate | float | str
    form: str = ".3f"
    note: str = ""

    @property
    def estimate(self) -> Estimate:
        if isinstance(self.figure, Estimate):
            return self.figure
        return Estimate() if isinstance(self.figure, str) else Estimate(value=self.figure)

    @property
    def decimals(self) -> int:
        """The decimal places that its format shows of the number itself: 3 for both ".3f" and ".1%"."""
        return int(self.form[-2]) + (2 if self.form.endswith("%") else 0)

    @property
    def value(self) -> str:
        if isinstance(self.figure, str):
            return self.figure
        return NOTHING if self.estimate.value is None else rounded(self.estimate.value, self.form)

    @property
    def detail(self) -> str:
        """The line under the value: the note, the interval, or why there is no value."""
        if self.note or not isinstance(self.figure, Estimate):
            return self.note
        if self.figure.value is None:
            return written(self.figure).replace(NOTHING, "Not estimable")
        return f"95% CI {ends}" if (ends := interval(self.figure, self.form)) else ""


@dataclass(frozen=True)
class Cards(Displayed):
    cards: list[Card]


@dataclass(frozen=True)
class Table(Displayed):
    """A table holds numbers. They become text only when it is drawn."""

    title: str
    """The title must be unique on a page, since it also names the download."""
    numbers: pd.DataFrame
    caption: str = ""
    layout: Layout = pd.DataFrame.copy

    @property
    def frame(self) -> pd.DataFrame:
        """The numbers, for a program, which may change them freely."""
        return self.numbers.reset_index(drop=True)

    @property
    def shown(self) -> pd.DataFrame:
        """The cells as they are printed."""
        return self.layout(self.frame)

    def download(self, subject: Subject) -> pd.DataFrame:
        """The numbers for a file, led by a column for each part of their subject."""
        return pd.concat([pd.DataFrame(dict(subject), index=self.frame.index), self.frame], axis=1)


def is_heading(cells: Sequence[object]) -> bool:
    """Whether a line of a table, given its cells after the first, only heads the lines below it."""
    return len(cells) > 1 and all(isinstance(cell, str) and not cell for cell in cells)


@dataclass(frozen=True)
class Chart(Displayed):
    title: str
    figure: Figure
    caption: str = ""
    half: bool = False
    """Whether it may share a line with a neighbouring half. On paper it is then one column wide."""
    personal: bool = False
    """Whether it has a point for each patient, so that it may not be saved."""

    def drawn(self, form: "Form", note: str = "") -> bytes:
        """The content of an SVG or a PDF file."""
        from engine.figures.printing import PrintableFigure

        return PrintableFigure.of(self.figure, self.half).files([form], self.title, note)[form]


@dataclass(frozen=True)
class Blank(Displayed):
    """The place of something that cannot be computed."""

    title: str
    reason: str
    half: bool = False


Block = Text | Cards | Table | Chart | Blank


def cautions(sentences: Iterable[str | None]) -> list[Block]:
    """A caution for each distinct sentence that is not empty."""
    return [Text(sentence, "caution") for sentence in dict.fromkeys(sentences) if sentence]


def lines(blocks: list[Block]) -> list[list[Block]]:
    """Group the blocks into the lines of a page: two neighbouring half-width blocks share one."""
    laid_out: list[list[Block]] = []
    has_room = False
    for block in blocks:
        half = isinstance(block, Chart | Blank) and block.half
        if half and has_room:
            laid_out[-1].append(block)
        else:
            laid_out.append([block])
        has_room = half and not has_room
    return laid_out
