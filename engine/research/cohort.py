"""Who is in a task's cohort, and how often they have its outcome."""

import numpy as np
import pandas as pd

from engine.analysis.development import own_counts, own_splits, split_counts
from engine.cohort.rows import usable
from engine.evaluation.estimate import MIN_GROUP_PATIENTS
from engine.evaluation.groups import correlation_matrix, outcome_rates
from engine.evaluation.masking import holds_few, is_small, withheld_groups
from engine.figures.categories import correlation_map, forest, stacked_bars
from engine.figures.curves import axis
from engine.research.blocks import Blank, Block, Chart, Table, Text
from engine.research.estimates import INTERVALS, estimates_table
from engine.research.groupings import BY_CODE, CODE_NOTE, GROUPINGS
from engine.research.judged import patients_of
from engine.research.masking import HIDDEN, WITHHELD, hidden_count, masked_groups
from engine.research.records import data_set
from engine.research.section import Section, View, any_task
from engine.study.aggregates import aggregate
from engine.study.reader import Study, cached
from engine.wording import NOTHING, count, percentage

ALL_SPLITS = "All splits"


def _masked_splits(counts: pd.DataFrame) -> pd.DataFrame:
    """Splits add up to the cohort, so a small one pools them all, and a small count of outcomes hides its column."""
    columns = ["Patients", "Predictions", "With the outcome"]
    if len(counts) > 1 and (counts["Patients"].isna().any() or is_small(counts["Patients"].astype(float)).any()):
        counts = pd.DataFrame([{"Split": ALL_SPLITS, **counts[columns].sum(skipna=False)}])
    patients, rows, events = (counts[column].astype("Int64").astype(float) for column in columns)
    few = is_small(patients).any()
    scarce = few or events.isna().any() or is_small([events, rows - events]).any()
    hidden = columns if few else columns[2:] if scarce else []
    return counts.assign(**dict.fromkeys(hidden, np.nan)).astype(dict.fromkeys(columns, "Int64"))


def split_table(study: Study, task: str) -> Table:
    each = [split_counts(study, task), *([own_counts(study, task)] if study.external else [])]
    data = pd.concat(map(_masked_splits, each) if study.masked else each, ignore_index=True)
    data["Rate"] = (data["With the outcome"] / data["Predictions"]).astype(float)
    counts = {column: data[column].astype(float).map(hidden_count) for column in data.columns[1:4]}
    notes = ["All of a patient's stays are in one split."]
    if study.origin.cross_validated:
        notes = [
            "The study's own models learnt from all of these. Each test fold was scored by models fitted without it."
        ]
    if not study.task(task).task.binary:
        notes.append("Here the outcome is having any of the task's codes.")
    if study.task(task).cross_fitted:
        notes.append("The training patients also take turns to stop training and to calibrate.")
    if study.retrospective:
        notes.append("The tuning patients are also the calibration patients.")
    if study.external:
        notes.append("Only the new patients are this study's; the others are from the study that trained the models.")
        notes.append(f"Its counts under {MIN_GROUP_PATIENTS} are left out.")
    if study.masked and data["Rate"].isna().any():
        notes.append(WITHHELD)
    return Table(
        "Patients and events by split",
        data.assign(**counts, Rate=data["Rate"].map(percentage)),
        " ".join(notes),
        data,
    )


def _steps_to_show(counts: np.ndarray) -> list[int]:
    """Those that are not a few rows or patients away from nothing, from the last step or from another that is shown."""
    shown: list[int] = []
    for step, own in enumerate(counts):
        if not is_small([own, own - counts[-1], *(own - counts[shown[-1:]])]).any():
            shown.append(step)
    return shown


@cached
def flow(study: Study, view: View) -> list[Block]:
    steps = study.task(view.task).flow
    data = pd.DataFrame([(step.rule, step.rows, step.patients) for step in steps], columns=["Step", "Rows", "Patients"])
    kept = data[["Rows", "Patients"]].astype("Int64")
    kept = kept.iloc[_steps_to_show(kept.to_numpy(int))] if study.masked else kept
    data = data[["Step"]].join(kept.assign(**{"Rows removed": -kept["Rows"].diff()}))
    shown = data.assign(**{column: data[column].map(count) for column in data.columns[1:]})
    shown.loc[data["Rows"].isna(), data.columns[1:]] = HIDDEN
    bars = {"Remaining": data["Rows"].fillna(0), "Removed by this step": data["Rows removed"].fillna(0)}
    joined = f"{WITHHELD} What such a step removes is counted with the next." * (len(kept) < len(data))
    return [
        Chart("From records to cohort", stacked_bars(data["Step"].tolist(), bars, axis("Rows", ",")), joined),
        Table("Cohort flow", shown, f"Each line counts what passes that rule and all above it. {joined}".strip(), data),
        split_table(study, view.task),
    ]


def _characteristics(study: Study, task: str, rows: np.ndarray) -> dict[str, str]:
    table = study.rows(task).iloc[rows]
    at, patients = table["stay"].to_numpy(), patients_of(study, task, rows)
    stays, people = study.stays.iloc[at], len(np.unique(patients))
    if people < MIN_GROUP_PATIENTS:
        return {"Patients": HIDDEN, "Predictions": HIDDEN}
    lines = {"Patients": count(people), "Predictions": count(len(rows))}

    def share(mask: np.ndarray | pd.Series, withheld: bool = False) -> str:
        chosen = np.asarray(mask, dtype=bool)
        return HIDDEN if withheld or holds_few(patients, chosen) else f"{chosen.sum():,} ({chosen.mean():.1%})"

    def middle(values: np.ndarray | pd.Series, form: str = ".0f") -> str:
        known = pd.Series(values).dropna()
        if len(known) < MIN_GROUP_PATIENTS:
            return NOTHING
        low, median, high = known.quantile([0.25, 0.5, 0.75])
        return f"{median:{form}} ({low:{form}} to {high:{form}})"

    lines |= {
        "Age, years": middle(stays["age"]),
        "Age unknown": share(stays["age"].isna()),
        "Length of stay, days": middle(
            (stays["discharge_time"] - stays["admit_time"]).to_numpy() / np.timedelta64(1, "D"), ".1f"
        ),
        "Earlier stays": middle(at - np.searchsorted(study.timeline.patient, patients)),
        "Clinical concepts known at the prediction": middle(table["concepts"]),
        "Unplanned admission": share(stays["unplanned"].fillna(False).astype(bool)),
        "Heart failure in this stay or before": share(table["prior_heart_failure"]),
    }
    for grouping in "Sex", "Race", "Insurance":
        # Groups are formed over the whole cohort, so that every split has the same lines.
        cohort = np.flatnonzero(usable(study.rows(task)))
        groups = GROUPINGS[grouping](study, study.rows(task)["stay"].to_numpy()[cohort])
        groups = {name: mask[np.isin(cohort, rows)] for name, mask in groups.items()}
        withheld = withheld_groups(np.zeros(len(rows), bool), patients, groups)
        lines |= {f"{grouping}: {name}": share(mask, name in withheld) for name, mask in groups.items()}
    return lines


def _own_characteristics(study: Study, task: str) -> pd.DataFrame:
    lines = [
        (split, name, cell)
        for split, rows in own_splits(study, task).items()
        for name, cell in _characteristics(study, task, rows).items()
    ]
    return pd.DataFrame(lines, columns=["split", "name", "cell"], dtype=str)


characteristics = aggregate("characteristics")(_own_characteristics)


@cached
def baseline(study: Study, view: View) -> list[Block]:
    found = [characteristics(study, view.task), *([_own_characteristics(study, view.task)] if study.external else [])]
    if study.masked:  # a small split would be the cohort less the others
        found = [one for one in found if not ((one["name"] == "Patients") & (one["cell"] == HIDDEN)).any()]
    if not found and not study.has_patients:
        return [Blank("Baseline characteristics", WITHHELD)]
    if not found:
        everyone = np.sort(np.concatenate(list(own_splits(study, view.task).values())))
        pooled = _characteristics(study, view.task, everyone)
        found = [pd.DataFrame({"split": ALL_SPLITS, "name": list(pooled), "cell": list(pooled.values())})]
    splits = pd.concat(found).groupby("split", sort=False)
    columns = {str(split): dict(zip(lines["name"], lines["cell"], strict=True)) for split, lines in splits}
    names = list(dict.fromkeys(name for lines in columns.values() for name in lines))
    # A scored study's groups may differ from its origin's, so gather each grouping's lines.
    topics = list(dict.fromkeys(name.partition(":")[0] for name in names))
    names.sort(key=lambda name: topics.index(name.partition(":")[0]))
    cells = {split: [lines.get(name, NOTHING) for name in names] for split, lines in columns.items()}
    caption = f"Median (quartiles) or count (share) of predictions. Age 90 stands for 90 and over. {WITHHELD}"
    return [Table("Baseline characteristics", pd.DataFrame({"Characteristic": names, **cells}), caption)]


@cached
def by_code(study: Study, view: View) -> list[Block]:
    rows = np.flatnonzero(usable(study.rows(view.task)))
    table, patients = study.rows(view.task).iloc[rows], patients_of(study, view.task, rows)
    labels, groups = table["label"].to_numpy() > 0, GROUPINGS[BY_CODE](study, table["stay"].to_numpy())
    title = "Outcome by heart-failure code"
    if not groups:
        return [Blank(title, "No stay in this cohort is coded with heart failure.")]
    found = masked_groups(study, outcome_rates(labels, patients, groups), "group", labels, patients, groups)
    blocks: list[Block] = [Text(f"All splits together. {CODE_NOTE} {INTERVALS}", "note")]
    if len(rates := found[(found["metric"] == "rate") & found["value"].notna()]):
        figure = forest(rates["group"].tolist(), rates, axis("Outcome rate", ".0%"), reference=labels.mean())
        blocks.append(Chart("Outcome rate by code", figure, "The dotted line is the whole cohort's rate."))
        facts = {"Outcome": labels, **{group.split()[0]: groups[group] for group in rates["group"]}}
        matrix = correlation_matrix(patients, facts)
        if study.masked:  # phi and the margins give the overlap
            matrix = matrix.mask(
                np.array([[holds_few(patients, a, b) for a in facts.values()] for b in facts.values()])
            )
        caption = "Phi: the correlation between two yes-or-no facts about a stay."
        caption += " A pair that overlaps in only a few patients is left empty." * study.masked
        blocks.append(Chart("Correlations", correlation_map(matrix), caption))
    counts = {"Predictions": found["rows"].map(count), "With the outcome": found["events"].map(count)}
    return [*blocks, estimates_table(title, found, "group", ["rate", "correlation"], beside=counts)]


SECTIONS = [
    Section("Flow", flow, ("task",), any_task),
    Section("Data set", data_set, (), any_task),
    Section("Baseline by split", baseline, ("task",), any_task),
    Section("By heart-failure code", by_code, ("task",)),
]
