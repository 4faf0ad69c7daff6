"""Results as tables on the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from engine.analysis.compared_models import compared_metrics
from engine.analysis.over_time import Monitored
from engine.analysis.view import View
from engine.clinic.facts import fitted_to
from engine.cohort.outcomes import NO_STAYS
from engine.cohort.rows import FlowStep
from engine.cohort.splits import NEW
from engine.evaluation.estimate import Estimate
from engine.pipeline.inspection import Omissions, omissions
from engine.reporting.terminal import console as _out
from engine.reporting.terminal import print_blocks
from engine.research.at_home import home_finding
from engine.research.blocks import Table
from engine.research.cohort_page import flow_table
from engine.research.comparison_page import one_task
from engine.research.design import RETROSPECTIVE, among_all_adults, design_of, learnt_from, more_folds
from engine.research.estimates import FORMATS, METRICS
from engine.research.monitoring import monitoring_blocks
from engine.research.predictors_page import leak_warning
from engine.research.quality import coverage_table, findings_table
from engine.research.spread import spread_in_words
from engine.research.verdict import headlines_by_part, verdict_text
from engine.schema import Finding
from engine.study.manifest import AsOf
from engine.study.outside_scores import read_all
from engine.study.reader import Study
from engine.wording import counted, moment, sentences, written

if TYPE_CHECKING:
    from engine.pipeline.prediction import Predictions

_LISTED = 20


def show(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table that no page has."""
    print_blocks(Table(title, pd.DataFrame(list(rows), columns=list(columns), dtype=object)))


def _show_notes(notes: Iterable[tuple[str, str | None]]) -> None:
    about: dict[str, dict[str, None]] = {}
    for subject, note in notes:
        if note:
            about.setdefault(note, {})[subject] = None
    for note, subjects in about.items():
        _out.print(f"{', '.join(subjects)}. {note}")


def _figure(name: str, estimate: Estimate) -> str:
    return "not estimable" if estimate.value is None else written(estimate, FORMATS[name])


def _show_performance(title: str, summaries: Mapping[tuple[str, str], dict[str, Estimate]]) -> None:
    for names in ("auroc", "slope"), ("recall_10", "new_only_recall_10"):
        having = {key: summary for key, summary in summaries.items() if names[0] in summary}
        rows = [
            (*key, *(_figure(name, summary[name]) if name in summary else "" for name in names))
            for key, summary in having.items()
        ]
        show(title, ["Task", "Model", *(METRICS[name] for name in names)], rows)
        _show_notes(
            (task, summary[names[0]].reason or summary[names[0]].caution) for (task, _), summary in having.items()
        )


def _show_flows(flows: Mapping[str, Sequence[FlowStep]]) -> None:
    """Print each distinct cohort flow once, under the names of the tasks that have it."""
    tasks: dict[tuple[FlowStep, ...], list[str]] = {}
    for task, steps in flows.items():
        tasks.setdefault(tuple(steps), []).append(task)
    print_blocks(*(replace(flow_table(steps, False, ", ".join(names)), caption="") for steps, names in tasks.items()))


def _rate(counts: dict[str, Any]) -> str:
    return "" if counts["rate"] is None else f"{counts['rate']:.1%}"


def show_inspection(counts: dict[str, Any]) -> None:
    tasks, deaths, heart_failure = counts["tasks"], counted(counts["deaths"], "death"), counts["heart_failure_visits"]
    held = f"{counts['visits']:,} stays, {deaths}, {heart_failure:,} stays with heart failure"
    if counts["registry"]:  # most tasks need stays
        held = f"{deaths}, {heart_failure:,} marked as having heart failure"
        tasks = {name: task for name, task in tasks.items() if task["refused"] != f"{NO_STAYS}."} or tasks
    source = f"{counts['source']}{', synthetic' if counts['synthetic'] else ''}"
    _out.print(f"{source}: {counts['patients']:,} patients, {held}.\n")
    if counts["follow_up_end"]:
        _out.print(f"Follow-up ends at {counts['follow_up_end']}. If that is wrong, set --data-end.\n")
    show(
        "Tasks",
        ["Task", "Population", "Predicted at", "Patients who"],
        [(n, t["population"], t["predicted_at"], t["event"]) for n, t in tasks.items()],
    )
    rates = [
        (f"{name} at {part['days']:,} days" if t["horizons"] else name, t["rows"], part["positives"], _rate(part))
        for name, t in tasks.items()
        for part in t["horizons"] or [t]
    ]
    show(f"Labels ({counts['protocol']})", ["Task", "Rows", "Positives", "Rate"], rates)
    if any(task["horizons"] for task in tasks.values()):
        _out.print("The rates allow for patients who were lost to follow-up.\n")
    if not counts["folds"]:
        tested = [(name, t["test_rows"], t["test_positives"]) for name, t in tasks.items() if t["rows"]]
        show(f"Tested, with the split {counts['split']}", ["Task", "Rows", "Positives"], tested)
    _show_notes((name, task["refused"]) for name, task in tasks.items())
    _show_notes((name, note) for name, task in tasks.items() for note in task["caveats"])
    _show_flows({name: [FlowStep(**step) for step in task["steps"]] for name, task in tasks.items()})
    print_blocks(findings_table("Untidy records", [Finding(**finding) for finding in counts["findings"]]))
    if counts["absent_tables"]:
        _out.print(f"Absent tables: {', '.join(counts['absent_tables'])}.")
    _show_ignored(counts["ignored_files"], counts["ignored_columns"])
    for sentence in counts["unmapped"]:
        _out.print(sentence)
    if tests := counts["unrecognised_tests"]:
        more = f" and {len(tests) - _LISTED:,} more, which --json lists" if len(tests) > _LISTED else ""
        _out.print(
            f"Tests kept under their own names: {', '.join(tests[:_LISTED])}{more}. "
            "A mapping's [tests] can give them common names and units; `heartgraph map` drafts one."
        )


def _show_ignored(files: list[str], columns: dict[str, list[str]]) -> None:
    if files:
        more = f" and {len(files) - _LISTED:,} more, which `inspect --json` lists" if len(files) > _LISTED else ""
        _out.print(f"Ignored files or tables: {', '.join(files[:_LISTED])}{more}.")
    for table, names in columns.items():
        _out.print(f"Ignored columns of {table}: {', '.join(names)}.")


def _show_omissions(left_out: Omissions) -> None:
    show(
        "Set aside",
        ["Table", "Found", "Rows"],
        [(finding.table, finding.issue, finding.rows) for finding in left_out.set_aside],
    )
    _show_ignored(left_out.ignored_files, left_out.ignored_columns)
    if recent := [f"{task}: {counted(stays, 'stay')}" for task, stays in left_out.too_recent.items() if stays]:
        _out.print(f"Still in hospital, and too recent to score. {'; '.join(recent)}.")


def show_outside_scores(study: Study, task: str) -> None:
    """Print the task's comparison, if it has any outside scores."""
    if any(read_all(study, task)):
        *blocks, _sizes = one_task(study, View(task))
        scores = [replace(block, caption="") if isinstance(block, Table) else block for block in blocks]
        _out.print(f"{study.task(task).task.full_name}, on the same test rows, with 95% intervals:")
        print_blocks(*scores, without=[METRICS[name] for name in compared_metrics(study.task(task).task)[1:]])


def show_study(study: Study) -> None:
    scored = {name: study.rows(name)["stay"] for name, entry in study.tasks.items() if not entry.task.from_file}
    _show_omissions(omissions(study.timeline, scored))
    _show_flows({task: entry.flow for task, entry in study.tasks.items()})
    names = {task: entry.task.full_name for task, entry in study.manifest.tasks.items()}
    summaries = {(names[task], key): model.summary for task in names for key, model in study.task(task).models.items()}
    design = design_of(study)
    _out.print(sentences(design.sentence, design.repeats) + "\n")
    _show_notes((task, learnt_from(study, task)) for task in study.tasks)
    _show_performance("Scores, with 95% intervals", summaries)
    for task, name in names.items():
        if (verdict := verdict_text(study, task)).nearest:
            _out.print(sentences(f"{name}.", verdict.evidence, *headlines_by_part(study, task)))
        if study.task(task).task.at_home:
            _out.print(f"{task}. {home_finding(study, View(task))}")
        if verdict.missing_inputs and task in study.tasks:  # once for all the horizons
            _out.print(f"{name}. {verdict.missing_inputs}")
        if instead := among_all_adults(study, task):
            _out.print(f"{name}. {instead}")
        if spread := spread_in_words(study, task):
            _out.print(f"{name}, {study.task(task).lead}. {spread}")
        show_outside_scores(study, task)
    _show_notes((name, caveat) for name, entry in study.tasks.items() for caveat in entry.task.caveats)
    leads = {name: study.model(task).calibrators for task, name in names.items()}
    _show_notes(
        (f"{task} (some codes)" if len(fits) > 1 else task, fit.reason) for task, fits in leads.items() for fit in fits
    )
    if study.retrospective:
        _out.print(RETROSPECTIVE)
    if advice := more_folds(study):
        _out.print(advice)
    _show_notes((task, leak_warning(study, task)) for task in study.tasks)


def _show_active_predictions(as_of: AsOf, table: pd.DataFrame) -> None:
    then, last = (moment(pd.Timestamp(time)) for time in (as_of.time, as_of.exported))
    patients = table.groupby("task", sort=False)["subject_id"].nunique()
    show(f"Risks on {then}", ["Task", "Patients"], [(task, int(count)) for task, count in patients.items()])
    advice = "That is over a day earlier: export again." if as_of.stale else ""
    _out.print(sentences(f"The export's latest record is of {last}.", advice))


def show_predictions(predictions: "Predictions") -> None:
    _show_omissions(predictions.omissions)
    print_blocks(coverage_table(predictions.coverage))
    table = predictions.table
    if (table["label"].notna() & (table["split"] == NEW)).any():
        summaries = predictions.validation.items()
        named = {(predictions.task_names[task], model): summary for (task, model), summary in summaries}
        _show_performance("On records that are new to the study", named)
    if predictions.as_of:
        _show_active_predictions(predictions.as_of, table)
    for mismatch in predictions.mismatches:
        _out.print(f"Scored despite a mismatch. {mismatch}")
    warned = table.loc[table["warning"] != "", ["hadm_id", "warning"]].drop_duplicates()
    warned = warned.assign(warning=warned["warning"].str.split("; ")).explode("warning")
    for warning, stays in warned.groupby(warned["warning"].str.replace(":.*", "", regex=True))["hadm_id"]:
        _out.print(f"The warning “{warning}” is on {counted(stays.nunique(), 'stay')}.")
    if table["retrospective"].any():
        _out.print(RETROSPECTIVE)


def show_monitoring(study: Study, task: str, monitored: Monitored) -> None:
    _out.rule(task)
    print_blocks(*monitoring_blocks(study, task, monitored))


def show_recalibration(models: Study) -> None:
    names = ["observed_expected", "slope", "brier"]
    for task, entry in models.manifest.tasks.items():
        if record := entry.recalibration:
            rows = [
                (model, METRICS[name], _figure(name, record.before[model][name]), _figure(name, after[name]))
                for model, after in record.after.items()
                for name in names
                if after[name].value is not None
            ]
            title = f"{entry.task.full_name}, on {record.checked_on:,} patients whom it did not use, with 95% intervals"
            show(title, ["Model", "Figure", "Before", "After"], rows)
            before, after = record.before[entry.lead], record.after[entry.lead]
            _out.print(f"Fitted on {fitted_to(record)}. AUROC stays at {_figure('auroc', after['auroc'])}.")
            if (after["brier"].value or 0) > (before["brier"].value or 0):
                _out.print(f"The Brier score of {entry.lead} got no better here, so it may not need recalibrating.")
            _show_notes([(task, after["auroc"].caution)])
