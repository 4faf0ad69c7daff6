"""What a risk at home gains over the risk at discharge, by the day at home."""

from dataclasses import replace

import pandas as pd

from engine.analysis import home_rivals, performance
from engine.analysis.home_rivals import ADJUSTED, AT_DISCHARGE, AT_HOME, GAIN, GAIN_SINCE
from engine.analysis.view import View
from engine.figures.lines import Line, axis, line_chart
from engine.figures.theme import BLUE, EVENT, GREEN, GREY
from engine.research.blocks import Blank, Block, Chart, Table, Text
from engine.research.estimates import INTERVALS, METRICS, with_intervals
from engine.research.subgroups import subgroups
from engine.study.reader import Study, cached
from engine.wording import sentences, written

_LATER_DAYS = (
    "Day 1 is the morning after discharge. Later days hold only those still at home, whose risk is lower. A risk that "
    "merely counts the days therefore ranks all mornings together better than the discharge risk does, so the adjusted "
    "risk is the one to beat. The records get the credit only if the risk at home also beats its own first morning, "
    "adjusted in the same way."
)
_ADJUSTMENT = (
    "The discharge risk is that of the lead model for the same outcome. Its adjustment is a logistic curve along the "
    "days, fitted on training patients."
)


def home_finding(study: Study, view: View) -> str:
    """Say whether the records at home add anything to the discharge risk and the days passed."""
    unread = "These records hold too little from the days at home for a model to read, so they add nothing."
    unread = "" if home_rivals.reads_home_records(study) else unread
    if obstacle := home_rivals.rivals_obstacle(study, view.task):
        return sentences(unread or "Whether the records at home add anything is unknown.", obstacle)
    verdict = home_rivals.home_verdict(study, view)
    if (verdict.gain.low or 0) > 0 and (verdict.gain_since_first_morning.low or 0) > 0:
        finding = "The records at home add to the discharge risk and the days passed."
    elif (verdict.gain.low or 0) > 0:
        finding = (
            "The records at home add nothing that can be measured here: the risk at home beats the discharge risk, but "
            "not its own first morning, once both are adjusted for the days passed."
        )
    elif (verdict.gain.high or 0) < 0:
        finding = "The records at home add nothing: the discharge risk does better, once adjusted for the days passed."
    else:
        finding = (
            "The records at home add nothing that can be measured here: the discharge risk does about as well, once "
            "adjusted for the days passed."
        )
    return (
        f"{unread or finding} AUROC is {written(verdict.at_home)} at home, {written(verdict.at_discharge)} for the "
        f"discharge risk as it stands, and {written(verdict.adjusted)} for that risk adjusted. The gain over the "
        f"adjusted risk is {written(verdict.gain, '+.3f')}."
    )


def _against_rivals(estimates: pd.DataFrame, metric: str, better: str) -> Table:
    def layout(frame: pd.DataFrame) -> pd.DataFrame:
        cells = {
            name: with_intervals(frame[frame["risk"] == name], "+.3f" if name in (GAIN, GAIN_SINCE) else ".3f")
            for name in frame["risk"].unique()
        }
        difference = {"At home minus adjusted": cells.pop(GAIN), "Minus its first morning": cells.pop(GAIN_SINCE)}
        return pd.DataFrame({"Days at home": frame["days"].unique(), **cells, **difference})

    kept = estimates[estimates["metric"] == metric].drop(columns="caution")  # a caution counts events
    caption = sentences(f"{better} is better.", INTERVALS, *kept["reason"].dropna().unique())
    return Table(f"{METRICS[metric]} against the discharge risk", kept, caption, layout)


def _mean_risks(study: Study, view: View) -> Block:
    title, means = "Mean risk by day at home", home_rivals.mean_risks_by_day(study, view)
    if means.empty:
        return Blank(title, "Too few patients had the outcome on any span of days.")
    lines = [
        Line("Observed", means["day"], means["observed"], EVENT, marks="markers"),
        Line(AT_HOME, means["day"], means[AT_HOME], BLUE),
        Line(ADJUSTED, means["day"], means[ADJUSTED], GREEN, "dashed"),
        Line(AT_DISCHARGE, means["day"], means[AT_DISCHARGE], GREY, "guide"),
    ]
    top = 1.1 * means.drop(columns="day").to_numpy().max()
    return Chart(title, line_chart(lines, axis("Day at home"), axis("Outcome rate", ".0%", [0, top])), _ADJUSTMENT)


@cached
def by_day_at_home(study: Study, view: View) -> list[Block]:
    blocks: list[Block] = [Text(home_finding(study, view), "finding"), Text(_LATER_DAYS)]
    if not home_rivals.rivals_obstacle(study, view.task):
        estimates = pd.concat([home_rivals.rivals_overall(study, view), home_rivals.rivals_by_day(study, view)])
        tables = _against_rivals(estimates, "auroc", "Higher"), _against_rivals(estimates, "brier", "Lower")
        blocks += [_mean_risks(study, view), *tables]
    return [*blocks, *subgroups(study, replace(view, grouping=performance.BY_DAY_AT_HOME))]
