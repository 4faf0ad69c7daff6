"""Who is in the records and in a task's cohort, and how often they have its outcome."""

from collections.abc import Sequence

import pandas as pd

from engine.analysis import cohort_tables
from engine.analysis.development import SPLIT_COUNTS
from engine.analysis.publication import WITHHELD
from engine.analysis.view import View
from engine.cohort.rows import FlowStep
from engine.cohort.splits import NEW
from engine.evaluation.estimate import MIN_GROUP_PATIENTS
from engine.figures.categories import correlation_map, forest, stacked_bars
from engine.figures.flow import Stage, flow_diagram
from engine.figures.lines import axis
from engine.research.blocks import Blank, Block, Chart, Table, Text, formatted
from engine.research.design import learnt_from
from engine.research.estimates import CODE_NOTE, INTERVALS, SUPPRESSED, count_or_suppressed, estimates_table
from engine.study.reader import Study, cached
from engine.wording import count, counted, percentage, rounded, sentences

SPLIT_LAYOUT = formatted({**dict.fromkeys(SPLIT_COUNTS, count_or_suppressed), "Rate": percentage})
CRUDE_RATE = "At a horizon the censored are counted too, so the rate can be below the cumulative incidence."
_NO_EVENTS = "Shared models and older studies hold no count of events."
_JOINED = f"{WITHHELD} What such a step removes is counted with the next."


def split_table(study: Study, task: str) -> Table:
    counts = cohort_tables.counts_by_split(study, task)
    notes = ["Each patient is in one split only."]
    if study.origin.cross_validated:
        notes = [
            "The study's own models learnt from all of these. Each test fold was scored by models fitted without it."
        ]
    if not study.task(task).task.binary:
        notes.append("Here the outcome is having any of the task's codes.")
    if study.task(task).task.horizons:
        notes.append(CRUDE_RATE)
    if study.task(task).cross_fitted:
        notes.append("The training patients also take turns to stop training and to calibrate.")
    if others := learnt_from(study, task):
        notes.append(others)
    if study.retrospective:
        notes.append("The tuning patients are also the calibration patients.")
    if study.external:
        notes.append("Only the new patients are this study's; the others are from the study that trained the models.")
        notes.append(f"Its counts under {MIN_GROUP_PATIENTS} are left out.")
    if study.masked and counts["Rate"].isna().any():
        notes.append(WITHHELD)
    return Table("Patients and events by split", counts, " ".join(notes), SPLIT_LAYOUT)


def flow_table(steps: Sequence[FlowStep], masked: bool, title: str = "Cohort flow") -> Table:
    flow, has_events = cohort_tables.cohort_flow(steps, masked), all(step.events_removed is not None for step in steps)

    def layout(frame: pd.DataFrame) -> pd.DataFrame:
        events = count_or_suppressed if has_events else count
        cells = formatted(dict.fromkeys(frame.columns[1:], count) | {"Events removed": events})(frame)
        cells.loc[frame["Rows"].isna(), frame.columns[1:]] = SUPPRESSED
        return cells

    notes = ["Each line counts what passes that rule and all above it."]
    notes.append("An event is a row with the outcome." if has_events else _NO_EVENTS)
    if flow["Rows"].hasnans:
        notes.append(_JOINED)
    elif has_events and flow["Events removed"].hasnans:
        notes.append(WITHHELD)
    return Table(title, flow, " ".join(notes), layout)


def _sizes(rows: float, patients: float) -> list[str]:
    people = counted(patients, "patient")
    return [people] if rows == patients else [counted(rows, "prediction"), people]


def _diagram(steps: pd.DataFrame, splits: pd.DataFrame) -> Chart:
    """Draw the steps that removed anything. A masked step's rule goes with the next step's."""
    stages, rules = list[Stage](), []
    for step in steps.to_dict("records"):
        rules.append(step["Step"])
        if pd.isna(step["Rows"]):
            continue
        removed, events = step["Rows removed"], step["Events removed"]
        if not stages or removed:
            lost = [f"{count(removed)} left out"] if stages else []
            lost += [f"({counted(events, 'event')})"] if lost and not pd.isna(events) else []
            stages.append(Stage([*rules, ", ".join(_sizes(step["Rows"], step["Patients"]))], lost))
        rules = []
    ends = []
    for split, patients, rows, events in splits[["Split", *SPLIT_COUNTS]].dropna(subset="Patients").to_numpy():
        ends.append([split, *_sizes(rows, patients), *([] if pd.isna(events) else [counted(events, "event")])])
    caption = "Each box counts what passes its rule and all above it. Rules that left nothing out are not drawn."
    figure = flow_diagram(stages or [Stage([SUPPRESSED])], ends)
    return Chart("Flow diagram", figure, sentences(caption, _JOINED if steps["Rows"].hasnans else ""))


@cached
def flow(study: Study, view: View) -> list[Block]:
    table = flow_table(study.task(view.task).flow, study.masked)
    steps, events = table.frame, table.frame["Events removed"].fillna(0)
    bars = {"Remaining": steps["Rows"].fillna(0), "Removed by this step": steps["Rows removed"].fillna(events) - events}
    if events.any():
        bars["Removed, with the outcome"] = events
    names = [
        f"{step} ({counted(lost, 'event')} removed)" if lost else step
        for step, lost in zip(steps["Step"], events, strict=True)
    ]
    figure, caption = stacked_bars(names, bars, axis("Rows", ",")), _JOINED if steps["Rows"].hasnans else ""
    splits = split_table(study, view.task)
    own_splits = splits.frame[splits.frame["Split"] == NEW.capitalize()] if study.external else splits.frame
    return [_diagram(steps, own_splits), Chart("From records to cohort", figure, caption), table, splits]


@cached
def by_code(study: Study, view: View) -> list[Block]:
    title, (labels, patients, groups) = "Outcome by heart-failure code", cohort_tables.cohort_by_code(study, view.task)
    if not groups:
        return [Blank(title, "Nobody in this cohort is coded with heart failure.")]
    outcomes = cohort_tables.outcomes_by_code(study, view.task)
    blocks: list[Block] = [Text(f"All splits together. {CODE_NOTE} {INTERVALS}", "note")]
    rates = outcomes[(outcomes["metric"] == "rate") & outcomes["value"].notna()]
    if codes := rates["group"].tolist():
        figure = forest(codes, rates, axis("Outcome rate", ".0%"), reference=patients.mean(labels))
        caption = "Phi: the correlation between two yes-or-no facts about a prediction."
        if study.masked:
            caption += " A pair that overlaps in only a few patients is left empty."
        blocks += [
            Chart("Outcome rate by code", figure, "The dotted line is the whole cohort's rate."),
            Chart("Correlations", correlation_map(cohort_tables.code_correlations(study, view.task, codes)), caption),
        ]
    counts = {"Predictions": ("rows", count), "With the outcome": ("events", count)}
    return [*blocks, estimates_table(title, outcomes, "group", ["rate", "correlation"], beside=counts)]


def _statistic_cells(statistics: pd.DataFrame) -> pd.DataFrame:
    cells, means = statistics[["Statistic"]].copy(), statistics["Statistic"].str.startswith("Mean")
    for stays, values in statistics.iloc[:, 1:].items():
        text = values.map(count).mask(means, values.map(lambda mean: rounded(mean, ".1f")))
        cells[stays] = text if values[0] == 0 else text.mask(values.isna(), SUPPRESSED)  # nobody has no mean
    return cells


@cached
def data_set(study: Study, view: View) -> list[Block]:
    statistics = cohort_tables.data_set_statistics(study)
    caption = "" if study.is_registry else "A code counts once a stay, however often it was recorded."
    if statistics[statistics["Statistic"].str.startswith("Deaths")].isna().any(axis=None):
        caption += f" {WITHHELD}"
    if study.is_registry:
        return [Table("Data set", statistics, caption, _statistic_cells)]
    codes = cohort_tables.heart_failure_code_counts(study)
    note = f"{CODE_NOTE} Counts for fewer than {MIN_GROUP_PATIENTS} patients are suppressed."
    counts = formatted({"Stays": count_or_suppressed, "Patients": count_or_suppressed})
    return [Table("Data set", statistics, caption, _statistic_cells), Table("Heart-failure codes", codes, note, counts)]
