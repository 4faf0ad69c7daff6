"""How `--split` and `--folds` are written."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self

MOST_FOLDS = 1000


@dataclass(frozen=True)
class SplitChoice:
    kind: Literal["random", "time", "site", "file"]
    value: str = ""

    @classmethod
    def of(cls, text: str) -> Self:
        word, _, rest = (part.strip() for part in text.partition(":"))
        if text.strip().lower() == "random":
            return cls("random")
        if word.lower() in ("time", "site"):
            return cls("time" if word.lower() == "time" else "site", rest)
        return cls("file", text)

    @property
    def cut(self) -> datetime:
        """The first moment that nothing is learnt from."""
        return datetime.fromisoformat(self.value)

    def checked(self) -> str:
        """The choice in one spelling, so that equal splits are equal settings."""
        if self.kind == "time":
            try:
                if self.cut.tzinfo:
                    raise ValueError
            except ValueError:
                raise ValueError("give the date year first and without a time zone, such as time:2025-01-01") from None
            return f"time:{self.cut.isoformat().removesuffix('T00:00:00')}"
        if self.kind != "random" and not self.value.strip():
            raise ValueError("should be random, time:DATE, site:NAME or a file")
        return {"random": "random", "site": f"site:{self.value}"}.get(self.kind, self.value)


@dataclass(frozen=True)
class FoldChoice:
    of_sites: bool
    count: int | None
    """None for one fold a site."""

    @classmethod
    def of(cls, given: object) -> Self:
        match = re.fullmatch(r"sites?|(sites?\s*:\s*)?(\d{1,9})", str(given).strip().lower())
        if not match or not 2 <= int(match[2] or 2) <= MOST_FOLDS:
            raise ValueError(f"should be a number from 2 to {MOST_FOLDS}, sites, or for 10 folds of sites, sites:10")
        return cls(match[0].startswith("site"), int(match[2]) if match[2] else None)

    def checked(self) -> int | str:
        return (f"sites:{self.count}" if self.of_sites else self.count) if self.count else "sites"
