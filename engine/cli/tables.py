"""Results as tables on the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from engine.clinic.facts import fitted_to
from engine.evaluation.estimate import Estimate
from engine.pipeline.inspection import Omissions, omissions
from engine.research.design import design_of, more_folds
from engine.research.estimates import FORMATS, METRICS, RETROSPECTIVE
from engine.research.outside_scores import UNKNOWN_TRAINING, entrants, outside_findings
from engine.research.parts import EVERYONE
from engine.research.spread import spread_in_words
from engine.research.verdict import apart, told
from engine.study.manifest import AsOf
from engine.study.outside_scores import read_all
from engine.study.reader import Study
from engine.wording import counted, moment, written

if TYPE_CHECKING:
    from engine.pipeline.prediction import Predictions

_out = Console(markup=False, highlight=False, emoji=False)
_LISTED = 20
_FIGURES = {
    "auroc": "AUROC",
    "slope": "Calibration slope",
    "recall_10": "Recall at 10",
    "new_only_recall_10": "…on new codes",
}


def show(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*columns, title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row))
    if table.row_count:
        _out.print(table)


def _notes(notes: Iterable[tuple[str, str | None]]) -> None:
    about: dict[str, dict[str, None]] = {}
    for subject, note in notes:
        if note:
            about.setdefault(note, {})[subject] = None
    for note, subjects in about.items():
        _out.print(f"{', '.join(subjects)}. {note}")


def _figure(name: str, estimate: Estimate) -> str:
    return "not estimable" if estimate.value is None else written(estimate, FORMATS.get(name, ".3f"))


def _show_performance(title: str, summaries: Mapping[tuple[str, str], dict[str, Estimate]]) -> None:
    for names in ("auroc", "slope"), ("recall_10", "new_only_recall_10"):
        having = {key: summary for key, summary in summaries.items() if names[0] in summary}
        rows = [
            (*key, *(_figure(name, summary[name]) if name in summary else "" for name in names))
            for key, summary in having.items()
        ]
        show(title, ["Task", "Model", *(_FIGURES[name] for name in names)], rows)
        _notes((task, summary[names[0]].reason or summary[names[0]].caution) for (task, _), summary in having.items())


def show_inspection(counts: dict[str, Any]) -> None:
    _out.print(
        f"{counts['source']}{', synthetic' * counts['synthetic']}: {counts['patients']:,} patients, "
        f"{counts['visits']:,} stays, {counts['deaths']:,} deaths, "
        f"{counts['heart_failure_visits']:,} stays with heart failure.\n"
    )
    if counts["follow_up_end"]:
        _out.print(f"Follow-up ends at {counts['follow_up_end']}. If that is wrong, set --data-end.\n")
    tasks = counts["tasks"]
    show(
        "Tasks",
        ["Task", "Predicted at", "Patients who"],
        [(n, t["predicted_at"], t["event"]) for n, t in tasks.items()],
    )
    rates = [
        (name, t["rows"], t["positives"], f"{t['positives'] / t['rows']:.1%}" if t["rows"] else "")
        for name, t in tasks.items()
    ]
    show(f"Labels ({counts['protocol']}, {counts['population']})", ["Task", "Rows", "Positives", "Rate"], rates)
    if not counts["folds"]:
        tested = [(name, t["test_rows"], t["test_positives"]) for name, t in tasks.items() if t["rows"]]
        show(f"Tested, with the split {counts['split']}", ["Task", "Rows", "Positives"], tested)
    _notes((name, note) for name, task in tasks.items() for note in [task["refused"], *task["caveats"]])
    flows: dict[tuple[tuple[str, int, int], ...], list[str]] = {}
    for name, task in tasks.items():
        flows.setdefault(tuple((step["rule"], step["rows"], step["patients"]) for step in task["steps"]), []).append(
            name
        )
    for steps, names in flows.items():
        show(", ".join(names), ["Cohort step", "Rows", "Patients"], steps)
    findings = [(f["table"], f["issue"], f["rows"], f["rule"]) for f in counts["findings"]]
    show("Untidy records", ["Table", "Found", "Rows", "Rule"], findings)
    if counts["absent_tables"]:
        _out.print(f"Absent tables: {', '.join(counts['absent_tables'])}.")
    _show_ignored(counts["ignored_files"], counts["ignored_columns"])
    for sentence in counts["unmapped"]:
        _out.print(sentence)
    if tests := counts["unrecognised_tests"]:
        more = f" and {len(tests) - _LISTED:,} more, which --json lists" * (len(tests) > _LISTED)
        _out.print(
            f"Tests kept under their own names: {', '.join(tests[:_LISTED])}{more}. "
            "A mapping's [tests] can give them common names and units; `heartgraph map` drafts one."
        )


def _show_ignored(files: list[str], columns: dict[str, list[str]]) -> None:
    if files:
        _out.print(f"Ignored files: {', '.join(files)}.")
    for table, names in columns.items():
        _out.print(f"Ignored columns of {table}: {', '.join(names)}.")


def _show_omissions(left_out: Omissions) -> None:
    show("Set aside", ["Table", "Found", "Rows"], [(each.table, each.issue, each.rows) for each in left_out.set_aside])
    _show_ignored(left_out.ignored_files, left_out.ignored_columns)
    if recent := [f"{task}: {counted(stays, 'stay')}" for task, stays in left_out.too_recent.items() if stays]:
        _out.print(f"Still in hospital, and too recent to score. {'; '.join(recent)}.")


def show_outside_scores(study: Study, task: str) -> None:
    """The task's comparison, if it has any outside scores."""
    if not any(read_all(study, task)):
        return
    every, lead = entrants(study, task, EVERYONE), study.task(task).lead
    metric = every.found.metrics[0]
    gaps = {model: written(every.scores(model, lead)[metric], "+.3f") * (model != lead) for model in every.titles}
    rows = [(title, _figure(metric, every.scores(model)[metric]), gaps[model]) for model, title in every.titles.items()]
    columns = ["Model", METRICS[metric], f"Difference from {every.titles[lead]}"]
    show(f"{task}, on the same test rows, with 95% intervals", columns, rows)
    notes = [every.found.reason or every.found.caution, *every.faults, *outside_findings(study, task, lead, EVERYONE)]
    for note in filter(None, [*notes, UNKNOWN_TRAINING * bool(every.outside)]):
        _out.print(note)


def show_study(study: Study) -> None:
    scored = {name: study.rows(name)["stay"] for name, entry in study.tasks.items() if not entry.task.from_file}
    _show_omissions(omissions(study.timeline, scored))
    models = {(task, name): model for task, entry in study.tasks.items() for name, model in entry.models.items()}
    design = design_of(study)
    _out.print(f"{design.sentence} {design.repeats}".strip() + "\n")
    _show_performance("Scores, with 95% intervals", {key: model.summary for key, model in models.items()})
    for task in study.tasks:
        if (found := told(study, task)).verdict.nearest:
            _out.print(" ".join([f"{task}. {found.evidence}", *apart(study, task)]))
        if spread := spread_in_words(study, task):
            _out.print(f"{task}, {study.task(task).lead}. {spread}")
        show_outside_scores(study, task)
    leads = {task: study.model(task).calibrators for task in study.tasks}
    _notes((task + " (some codes)" * (len(each) > 1), one.reason) for task, each in leads.items() for one in each)
    if study.retrospective:
        _out.print(RETROSPECTIVE)
    if advice := more_folds(study):
        _out.print(advice)


def _show_standing(as_of: AsOf, table: pd.DataFrame) -> None:
    then, last = (moment(pd.Timestamp(time)) for time in (as_of.time, as_of.exported))
    patients = table.groupby("task", sort=False)["subject_id"].nunique()
    show(f"Risks on {then}", ["Task", "Patients"], [(task, int(count)) for task, count in patients.items()])
    _out.print(f"The export's latest record is of {last}." + " That is over a day earlier: export again." * as_of.stale)


def show_predictions(predictions: "Predictions") -> None:
    _show_omissions(predictions.omissions)
    known = [(c.kind, c.links, f"{c.known_share:.0%}", f"{c.group_share:.0%}") for c in predictions.coverage]
    show("How much of these records the model knows", ["Kind", "Links", "The concept", "Its code group"], known)
    _show_performance("On stays that are new to the study", predictions.validation)
    table = predictions.table
    if predictions.as_of:
        _show_standing(predictions.as_of, table)
    for mismatch in predictions.mismatches:
        _out.print(f"Scored despite a mismatch. {mismatch}")
    warned = table.loc[table["warning"] != "", ["hadm_id", "warning"]].drop_duplicates()
    warned = warned.assign(warning=warned["warning"].str.split("; ")).explode("warning")
    for warning, stays in warned.groupby(warned["warning"].str.replace(":.*", "", regex=True))["hadm_id"]:
        _out.print(f"The warning “{warning}” is on {counted(stays.nunique(), 'stay')}.")
    if table["retrospective"].any():
        _out.print(RETROSPECTIVE)


def show_recalibration(models: Study) -> None:
    names = ["observed_expected", "slope", "brier"]
    for task, entry in models.tasks.items():
        if record := entry.recalibration:
            rows = [
                (model, METRICS[name], _figure(name, record.before[model][name]), _figure(name, after[name]))
                for model, after in record.after.items()
                for name in names
                if after[name].value is not None
            ]
            title = f"{task}, on {record.checked_on:,} patients whom it did not use, with 95% intervals"
            show(title, ["Model", "Figure", "Before", "After"], rows)
            before, after = record.before[entry.lead], record.after[entry.lead]
            _out.print(f"Fitted on {fitted_to(record)}. AUROC stays at {_figure('auroc', after['auroc'])}.")
            if (after["brier"].value or 0) > (before["brier"].value or 0):
                _out.print(f"The Brier score of {entry.lead} got no better here, so it may not need recalibrating.")
            _notes([(task, after["auroc"].caution)])
