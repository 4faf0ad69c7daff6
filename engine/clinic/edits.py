"""What can be changed in a what-if. Nothing here stands in for a value that the record lacks."""

import math
import re
from dataclasses import dataclass

import pandas as pd

from engine.clinic.focus import Focus
from engine.clinic.measured import effects_at_hand
from engine.clinic.patient import for_display, reads_courses, seen_by
from engine.errors import SettingsError
from engine.graph.vocabulary import code_keys
from engine.schema import MEASURED, as_in_stay, counts_home_days, since_discharge
from engine.study.reader import Study, cached
from engine.terminology.measurements import possible_range
from engine.wording import day, number
from engine.wording.plain import KIND_NAMES, dotted, merged_brackets, results

_FAR = 100
"""An item of unknown identity may be this many times its highest bin's typical value."""
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

Removal = tuple[int, str | None]
"""A stay, and the key of an item in it, or None for the whole stay."""


@dataclass(frozen=True)
class Measure:
    """A result that can be changed, with the least and the greatest value that it can be given."""

    title: str
    possible: tuple[float, float]
    recorded: dict[pd.Timestamp, str]
    """The current stay's results that the model read, by when each was taken, the latest first."""


@dataclass(frozen=True)
class Choices:
    """The edits on offer for one prediction, each with its title."""

    removable: dict[Removal, str]
    """All that the model read and that Why can name. The strongest come first, if they are at hand."""
    addable: dict[str, str]
    """By key, as is `measurable`."""
    measurable: dict[str, str]
    _focus: Focus
    _results: pd.DataFrame

    def measure(self, key: str) -> Measure:
        code = as_in_stay(_vocabulary(self._focus.study).loc[[key]]).iloc[0]
        taken = self._results[self._results["key"] == key]
        taken = taken.sort_values("taken_time", kind="stable").drop_duplicates("taken_time", keep="last")[::-1]
        recorded = {
            time: f"{result} ({self._focus.calendar.moment(time)})"
            for time, result in zip(taken["taken_time"], results(taken), strict=True)
        }
        least, greatest = possible_range(code["system"], code["code"], code["unit"], code["name"], code["median"])
        far = _FAR * max(abs(float(code["min"])), abs(float(code["max"])), 1)
        least = least if math.isfinite(least) else 0 if code["min"] >= 0 else -far
        return Measure(self.measurable[key], (least, greatest if math.isfinite(greatest) else far), recorded)


def _titles(codes: pd.DataFrame, detail: pd.Series, ending: pd.Series | str = "") -> pd.Series:
    """Title each code by its name, with its ICD code or else its `detail` in brackets. No two titles are the same."""
    codes = as_in_stay(codes).assign(name=codes["name"])
    written = pd.Series(list(map(dotted, codes["system"], codes["code"])), codes.index, str)
    written = (
        codes["system"].str.replace("ICD", "ICD-") + " " + written.where(codes["kind"] == "diagnosis", codes["code"])
    )
    detail = written.where(codes["system"].str.startswith("ICD"), detail)
    detail = detail.mask(detail == codes["name"], "")  # a code without a title is named by its number
    titles = (codes["name"] + (" (" + detail + ")").where(detail != "", "")).map(merged_brackets) + ending
    return titles.mask(titles.duplicated(keep=False), titles + " [" + written + " " + codes["unit"] + "]")


@cached
def _vocabulary(study: Study) -> pd.DataFrame:
    """Index the study's known codes by key. `min`, `median` and `max` are of the typical values of an item's bins."""
    codes, levels = for_display(study.vocabulary.codes), study.vocabulary.levels
    typical = levels.dropna(subset="upper").groupby("key")["typical"].agg(["min", "median", "max"])
    table = codes.assign(key=code_keys(codes), title=_titles(codes, codes["unit"])).join(typical, on="key")
    return table.set_index("key").sort_values("title")


def _removable(focus: Focus, linked: pd.DataFrame) -> dict[Removal, str]:
    stays = focus.stays_then.loc[linked["stay"].unique()].drop(focus.stay, errors="ignore")
    where = (" · stay " + (linked["stay"] - focus.stays.start + 1).astype(str)).where(linked["stay"] != focus.stay, "")
    items = linked.assign(
        title=_titles(linked, results(linked).where(as_in_stay(linked)["kind"] != "medication", ""), where),
        order=linked["kind"].map(list(KIND_NAMES).index),
    )
    titles = [
        f"All of stay {place} ({day(time)})" for place, time in zip(stays["number"], stays["admit_time"], strict=True)
    ]
    whole = pd.DataFrame({"stay": stays.index, "code_id": -1, "key": "", "title": titles, "order": -1})
    effects = effects_at_hand(focus.study, focus.task, focus.row)
    table = pd.concat([items[whole.columns], whole]).merge(effects, how="left", on=["stay", "code_id"])
    table["size"] = table["effect"].abs().fillna(0)
    table = table.sort_values(["size", "stay", "order"], ascending=[False, False, True], kind="stable")
    return {(stay, key or None): title for stay, key, title in table[["stay", "key", "title"]].itertuples(index=False)}


def _by_key(codes: pd.DataFrame) -> dict[str, str]:
    return dict(zip(codes.index, codes["title"], strict=True))


def choices(focus: Focus) -> Choices:
    """List what can be removed from, added to and changed in the record behind one prediction."""
    study, events, known = focus.study, seen_by(focus.study, focus.task, focus.row), _vocabulary(focus.study)
    now = events[(events["stay"] == focus.stay) & events["read" if reads_courses(study, focus.task) else "linked"]]
    present, measured = known.index.isin(now["key"]), known["max"].notna()
    # Before discharge no stay has a diagnosis, so the model's answer to one would mean nothing.
    discharged = study.timeline.discharged[focus.stay] <= focus.time
    kinds = ["medication", "procedure", "diagnosis"] if discharged else ["medication", "procedure"]
    at_home = since_discharge(known) & ~counts_home_days(known) & study.task(focus.task).task.at_home
    addable = known[~present & ~measured & (known["kind"].isin(kinds) | at_home)]
    unmeasured = known[measured & ~present & (known["kind"].isin(MEASURED) | at_home)]
    measurable = pd.concat([known[measured & present], unmeasured])
    removable = _removable(focus, events[events["linked"]])
    return Choices(removable, _by_key(addable), _by_key(measurable), focus, now)


def typed_value(text: str, possible: tuple[float, float]) -> float:
    """Read a result as somebody typed it, or refuse it. A decimal comma is a point, unless it could mark thousands."""
    text, (least, greatest) = text.strip().replace("−", "-"), possible
    if not _NUMBER.fullmatch(text):
        raise SettingsError("Type one number, such as 7.5, without its unit.")
    if _THOUSANDS.fullmatch(text):
        raise SettingsError(f"That could mean {text.replace(',', '')} or {text.replace(',', '.')}. Type one of those.")
    value = float(text.replace(",", "."))
    if not (math.isfinite(value) and least <= value <= greatest):
        ends = (number(float(f"{end:.3g}")) for end in possible)
        raise SettingsError(f"That is not a possible value. It must lie between {' and '.join(ends)}.")
    return value
