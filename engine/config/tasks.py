"""A task: when to predict, for whom, what, and the words for it. A study keeps it whole."""

from typing import Literal, Self

from pydantic import BaseModel

from engine.config.definitions import Codes, Event
from engine.config.networks import Preset

ROUND_HOUR = 6
"""When a daily task predicts."""
HOME_DAYS = 30
"""On how many days after discharge a task predicts at home."""


def window_words(days: int) -> str:
    return {1: "a day", 365: "a year"}.get(days, f"{days:,} days")


def horizon_words(days: int) -> str:
    """Word the end of a horizon's title, as in "Death by 30 days"."""
    return f" by {days:,} day{'s' * (days != 1)}"


class Paper(BaseModel, frozen=True):
    """How a paper's protocol treats one task."""

    name: Literal["seqgnn", "drr"]
    preset: Preset | None = None
    needs: Literal["later-stay", "two-stays"] | None = None
    """What a row needs, besides the paper's own rules for every stay."""
    whole_stay: bool = False
    """Whether it predicts when the stay has ended, even in death."""


class Population(BaseModel, frozen=True):
    """Stays from the patient's first with a condition on."""

    condition: str
    codes: Codes


class Task(BaseModel, frozen=True):
    name: str
    title: str
    event: str
    """Completes "18 in 100 …"."""
    caveats: tuple[str, ...] = ()
    """A sentence for each way in which the records made the outcome differ from its definition."""
    at: Literal["discharge", "admission", "daily", "daily at home", "end", "given"]
    """A live discharge, `hours` after admission, each morning in hospital or at home, any end of a stay, or the times
    in a label file."""
    hours: float = 0
    from_baseline: bool = False
    """Whether the discharge only stands for a registry's baseline."""
    events: tuple[Event, ...] = ()
    codes: Codes | None = None
    """The condition that a later stay is to be coded with. That, or any of `events`, makes a positive."""
    days: int | None = None
    """For how long the outcome counts: after discharge or, at home, after the prediction."""
    horizons: tuple[int, ...] = ()
    """The rising `days` of a task that learns hazards. The task stands for its longest, and `at_horizon` for others."""
    next_stay: bool = False
    """Whether the outcome is read at the next stay, however late, so that only patients who return have one."""
    outputs: Literal["binary", "subtypes", "codes"] = "binary"
    about_heart_failure: bool = False
    """Whether the outcome is heart failure, which a patient may have had already."""
    population: Population | None = None
    paper: Paper | None = None
    """Only under the papers' protocol."""
    models: tuple[str, ...] = ()
    """The first one leads: its risks are the ones clinicians see."""

    @property
    def predicted_at(self) -> str:
        """Completes "predicted at …"."""
        return {
            "discharge": "baseline" if self.from_baseline else "discharge",
            "admission": f"{self.hours:g} hour{'s' * (self.hours != 1)} after admission" if self.hours else "admission",
            "daily": f"{ROUND_HOUR:02}:00 on each day in hospital",
            "daily at home": f"{ROUND_HOUR:02}:00 on each of the {HOME_DAYS} days after discharge, while at home",
            "end": "the end of the stay",
            "given": "the time in the label file",
        }[self.at]

    @property
    def stem(self) -> str:
        """The name of the task that has the models: for the horizon `survival@30` it is `survival`."""
        return self.name.partition("@")[0] if self.horizons else self.name

    @property
    def full_name(self) -> str:
        """The name with any horizon, such as "survival at 365 days"."""
        return self.stem + horizon_words(self.days or 0).replace("by", "at") if self.horizons else self.name

    @property
    def stem_title(self) -> str:
        """The title of all the horizons together."""
        return self.title.removesuffix(horizon_words(self.days or 0)) + " over time" if self.horizons else self.title

    @property
    def causes(self) -> int:
        """How many kinds of event end follow-up: the outcome, and death unless every death is the outcome."""
        return 1 if "death" in self.events else 2

    @property
    def horizon_names(self) -> dict[int, str]:
        return {days: self.stem if days == self.horizons[-1] else f"{self.stem}@{days}" for days in self.horizons}

    def at_horizon(self, days: int) -> Self:
        """Return the same task, named and worded for one of its horizons."""
        assert self.days
        changes = {
            "name": self.horizon_names[days],
            "title": self.title.removesuffix(horizon_words(self.days)) + horizon_words(days),
            "event": window_words(days).join(self.event.rsplit(window_words(self.days), 1)),
        }
        return self.model_copy(update=changes | {"days": days})

    @property
    def binary(self) -> bool:
        return self.outputs == "binary"

    @property
    def has_subtypes(self) -> bool:
        return self.outputs == "subtypes"

    @property
    def ranked(self) -> bool:
        """Whether the outputs are so many that only each row's likeliest are kept."""
        return self.outputs == "codes"

    @property
    def from_file(self) -> bool:
        return self.at == "given"

    @property
    def at_home(self) -> bool:
        return self.at == "daily at home"

    @property
    def daily(self) -> bool:
        """Whether it predicts each morning, in hospital or at home."""
        return self.at == "daily" or self.at_home

    @property
    def before_discharge(self) -> bool:
        """Whether every prediction comes before its stay's diagnoses."""
        return self.at in ("admission", "daily")

    @property
    def within_stay(self) -> bool:
        """Whether the outcome is settled when the stay ends."""
        return not (self.days or self.next_stay or self.from_file)

    @property
    def counts_death(self) -> bool:
        return bool({"death", "death-in-hospital"} & set(self.events))

    @property
    def counts_return(self) -> bool:
        return bool({"readmission", "unplanned-readmission"} & set(self.events))

    @property
    def reads_diagnoses(self) -> bool:
        return self.codes is not None or self.ranked

    @property
    def coded(self) -> bool:
        """Whether the outcome is only what later stays are coded with."""
        return self.reads_diagnoses and not self.events

    @property
    def follows_seqgnn_paper(self) -> bool:
        return self.paper is not None and self.paper.name == "seqgnn"

    @property
    def preset(self) -> Preset | None:
        return self.paper.preset if self.paper else None
