"""Whether the risks stay right over time."""

from functools import partial

import pandas as pd

from engine.analysis.over_time import ONLY_CURRENT, Monitored, masked, monitor
from engine.analysis.programme import BeforeAndAfter
from engine.analysis.publication import WITHHELD
from engine.analysis.view import View
from engine.clinic.facts import fitted_to
from engine.evaluation.drift import FALSE_ALARMS, Change, PeriodRun
from engine.evaluation.estimate import MIN_EVENTS, MIN_GROUP_PATIENTS
from engine.evaluation.sample import Sample
from engine.figures.lines import Line, axis
from engine.figures.months import count_chart, month_chart, month_line
from engine.figures.theme import GREY, ORANGE
from engine.research.blocks import Blank, Block, Chart, Table, Text, cautions
from engine.research.estimates import INTERVALS, SUPPRESSED, with_intervals
from engine.study.reader import Study, cached
from engine.wording import count, counted, day, listed, number, percentage, rounded, sentences, written
from engine.wording.plain import KIND_NAMES

NOT_PROOF = (
    "This is not proof: patients were not randomised, so anything else that changed at about the same time, such as "
    "the season, other care or coding, would look the same."
)
_NAMED = 3
_FEW = f"Under {MIN_GROUP_PATIENTS} patients"
_DIRECTIONS = {
    ("median", True): "Higher",
    ("median", False): "Lower",
    ("share", True): "In more stays",
    ("share", False): "In fewer stays",
}


def _limits(study: Study, task: str, monitored: Monitored) -> list[Block]:
    definition, dates, length = study.task(task).task, study.manifest.provenance.dates, monitored.periods.length
    notes = []
    if not length:
        why = "have no dates" if dates == "absent" else "have shifted dates, so a month in them is no real month"
        notes.append(f"These records {why}. Changes over time cannot be seen, and all predictions are taken together.")
    elif definition.next_stay:
        notes.append("This task waits for the next stay, however long, so no window closes. Only inputs are followed.")
    elif not monitored.periods.settled.any():
        notes.append("No month's outcomes are all known yet. Only inputs are followed.")
    return cautions(notes)


def _level(monitored: Monitored) -> str:
    """A sentence on the clearest change in observed / expected."""
    periods, change = monitored.periods, monitored.level[0]
    rows, more = periods.settled & change.run.rows(periods.period), change.size > 1
    if Sample(periods.labels[rows], periods.patients[rows]).suppression:
        events = f"{'more' if more else 'fewer'} events than expected"
    else:
        events = f"{rounded(100 * change.size, '.0f')} events for every 100 expected"
    sentence = f"The risks were too {'low' if more else 'high'} {periods.when(change.run)}: there were {events}."
    if change.run.last == periods.period[periods.settled].max():
        sentence += " If the export is sound, the command “heartgraph recalibrate” mends that."
    return sentence


def _findings(monitored: Monitored) -> list[Block]:
    changes = [_level(monitored)] if monitored.level else []
    for change in monitored.ranking[:1]:
        changes.append(
            f"The model ranked patients worse {monitored.periods.when(change.run)}: AUROC was {rounded(change.size)}, "
            f"against {written(monitored.tested)} when tested. Recalibrating cannot mend that; training again may."
        )
    if names := [f"“{name}”" for name in monitored.inputs.drop_duplicates("key")["name"]]:
        named = names if len(names) <= _NAMED else [*names[:_NAMED], counted(len(names) - _NAMED, "other")]
        changes.append(f"Inputs that have shifted since training: {listed(named)}.")
    if not monitored.quiet:
        return cautions(changes)
    if monitored.table["predictions"].isna().all():
        return [Text("The patients are too few to notice a change.", "finding")]
    if not monitored.periods.length:
        sentence = "No input stands out against training. The Calibration page says whether the risks are right."
    elif (monitored.table["status"] == "closed").any():
        sentence = "No change stands out in observed against expected, discrimination or inputs. A small one may hide."
    else:
        sentence = "No input stands out against training. Too few outcomes are known to judge the risks."
    return [Text(sentence, "finding")]


def _outcome_charts(monitored: Monitored) -> list[Block]:
    """Calibration and discrimination up to the last closed period, each with its clearest change shaded."""
    table, start = monitored.table, monitored.periods.start
    if not (closed := table["status"] == "closed").any():
        return []
    table = table[table["start"] <= table["start"][closed].max()].assign(tested=monitored.tested.value)
    gaps = "Gaps are suppressed, mostly for having few events." if (table["status"] == "suppressed").any() else ""

    def chart(title: str, lines: list[Line], y: dict[str, object], changes: list[Change]) -> Chart:
        shaded = [(start(change.run.first), start(change.run.last)) for change in changes[:1]]
        caption = sentences("With 95% intervals.", gaps, "The shading marks the change." if shaded else "")
        return Chart(title, month_chart(table, lines, y, shaded), caption, half=True)

    expected = month_line(table, "Expected", "expected", colour=ORANGE, style="dashed")
    rates, aurocs = [month_line(table, "Observed", "observed"), expected], [month_line(table, "AUROC", "auroc")]
    if monitored.tested.value is not None:
        aurocs.append(month_line(table, "When tested", "tested", colour=GREY, style="guide"))
    return [
        chart("Observed against expected", rates, axis("Rate", ".0%"), monitored.level),
        chart("Discrimination", aurocs, axis("AUROC", ".2f"), monitored.ranking),
    ]


def _charts(monitored: Monitored) -> list[Block]:
    if not (length := monitored.periods.length):
        return []
    blocks = _outcome_charts(monitored)
    if monitored.table["predictions"].notna().any():
        blocks.append(Chart(f"Predictions each {length}", count_chart(monitored.table)))
    return blocks


def _figure(table: pd.DataFrame, name: str, form: str) -> pd.Series:
    return pd.Series(with_intervals(table, form, [name, f"{name}_low", f"{name}_high"]))


def _programme_finding(programme: BeforeAndAfter) -> str:
    change = programme.change
    if change.value is None or change.low is None or change.high is None:
        return str(change.reason)
    before, after = (rounded(100 * ratio, ".0f") for ratio in programme.table["ratio"])
    verdict = "fell" if change.high < 1 else "rose" if change.low > 1 else "did not clearly change"
    return (
        f"Since {day(programme.start)} there were {after} events for every 100 expected, against {before} before. "
        f"Observed / expected {verdict}: after over before is {written(change, '.2f')}. {NOT_PROOF}"
    )


def _programme(programme: BeforeAndAfter | None) -> list[Block]:
    if not programme:
        return []

    def layout(table: pd.DataFrame) -> pd.DataFrame:
        cells = {
            "Period": table["period"],
            "Patients": table["patients"].map(count),
            "Predictions": table["predictions"].map(count),
            "Observed": _figure(table, "observed", ".1%").mask(table["observed"].isna(), SUPPRESSED),
            "Expected": table["expected"].map(percentage),
            "Observed / expected": _figure(table, "ratio", ".2f"),
        }
        return pd.DataFrame(cells)

    caption = (
        f"{INTERVALS} Only closed months count. Predictions whose window was still open on {day(programme.start)} are "
        "in neither line, since the programme may have reached them."
    )
    return [
        Text("Did it help?", "heading"),
        Text(_programme_finding(programme), "caution" if programme.change.reason else "finding"),
        Table("Before and after the programme", programme.table, caption, layout),
        Text("Changes over time", "heading"),
    ]


def _by_period(monitored: Monitored, is_masked: bool) -> Table:
    length = monitored.periods.length

    def layout(table: pd.DataFrame) -> pd.DataFrame:
        figure = partial(_figure, table)
        predictions, unshown = table["predictions"], {"open": "Still open", "suppressed": SUPPRESSED}
        cells = {
            (length or "period").capitalize(): table["period"],
            "Predictions": predictions.map(count).mask(predictions.isna(), SUPPRESSED if is_masked else _FEW),
            "Observed": table["status"].map(unshown).fillna(figure("observed", ".1%")),
            "Expected": table["expected"].map(percentage),
            "Observed / expected": figure("ratio", ".2f"),
            "AUROC": figure("auroc", ".3f"),
            "Inputs shifted": table["inputs_shifted"].map(count),
        }
        return pd.DataFrame(cells).iloc[::-1]

    notes = [INTERVALS]
    if length:
        notes.append(f"A {length} counts once its windows have closed, because early events are known first.")
    if length not in (None, "month"):
        notes.append(f"Most months have too few patients to be shown, so they are pooled by {length}.")
    if (monitored.table["status"] == "suppressed").any():
        too_few = f"Suppressed: fewer than {MIN_EVENTS} patients with the outcome, or without it."
        notes.append(WITHHELD if is_masked else too_few)
    title = f"{length.capitalize()} by {length}" if length else "All predictions"
    return Table(title, monitored.table.drop(columns="start"), " ".join(notes), layout)


def _inputs(monitored: Monitored) -> list[Block]:
    shifts = monitored.inputs
    if shifts.empty:
        return []

    def level(value: float, measure: str, unit: str) -> str:
        return percentage(value, 0) if measure == "share" else f"{number(float(f'{value:.3g}'))} {unit}".strip()

    def layout(table: pd.DataFrame) -> pd.DataFrame:
        def levels(column: str, if_empty: str) -> pd.Series:
            cells = pd.Series(map(level, table[column], table["measure"], table["unit"]))
            return cells.mask(table[column].isna(), if_empty)

        cells = {
            "Input": table["name"],
            "Kind": table["kind"].map(KIND_NAMES),
            "Change": [_DIRECTIONS[change] for change in zip(shifts["measure"], shifts["size"] > 0, strict=True)],
            "In training": levels("training", _FEW),
            "Here": levels("now", SUPPRESSED),
            "Clearest": table["when"].str.replace(" ", "\N{NO-BREAK SPACE}"),
        }
        return pd.DataFrame(cells)

    when = [monitored.periods.when(PeriodRun(*run)) for run in shifts[["first", "last"]].to_numpy()]
    table = shifts[["name", "kind", "unit", "measure", "training", "now"]].assign(when=when)
    caption = "Medians, or shares of stays. Inputs need no outcome, so open months count too, but not uncoded stays."
    return [Table("Inputs that have shifted", table, caption, layout)]


@cached
def monitoring(study: Study, view: View) -> list[Block]:
    if study.manifest.as_of:
        return [Blank("Monitoring", ONLY_CURRENT)]
    return monitoring_blocks(study, view.task, monitor(study, view.task, view.model, None, view.programme_start))


def monitoring_blocks(study: Study, task: str, monitored: Monitored) -> list[Block]:
    monitored = masked(monitored) if study.masked else monitored
    if monitored.table.empty:
        return [Blank("Monitoring", "There is no prediction here that the models did not learn from.")]
    record = study.origin.task(task).recalibration
    notes = [
        "A change is named only if it is large enough to matter, and so clear that chance would give one of its kind "
        f"on at most {percentage(FALSE_ALARMS, 0)} of looks, allowing for all the periods and inputs tested.",
        f"Calibration was fitted again on {fitted_to(record)}, who may be among these." if record else "",
    ]
    return [
        *_programme(monitored.programme),
        *_limits(study, task, monitored),
        *_findings(monitored),
        *_charts(monitored),
        *_inputs(monitored),
        _by_period(monitored, study.masked),
        Text(sentences(*notes), "note"),
    ]
