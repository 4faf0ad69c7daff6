"""Whether the risks stay right over time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from engine.clinic.facts import fitted_to
from engine.evaluation.drift import FALSE_ALARMS, Run
from engine.evaluation.estimate import MIN_EVENTS, MIN_GROUP_PATIENTS, Estimate
from engine.evaluation.masking import withheld_groups
from engine.evaluation.sample import Sample
from engine.figures.months import Series, count_chart, month_chart
from engine.figures.theme import GREY, ORANGE
from engine.research.blocks import Blank, Block, Chart, Table, Text
from engine.research.drift import ONLY_CURRENT, Monitored, monitor
from engine.research.estimates import INTERVALS
from engine.research.masking import HIDDEN, WITHHELD
from engine.research.section import Section, View
from engine.study.reader import Study, cached
from engine.wording import NOTHING, count, counted, listed, number, percentage, rounded, written
from engine.wording.plain import KIND_NAMES

_NAMED = 3
_FEW = f"Under {MIN_GROUP_PATIENTS} patients"
_DIRECTIONS = {
    ("median", True): "Higher",
    ("median", False): "Lower",
    ("share", True): "In more stays",
    ("share", False): "In fewer stays",
}


def _limits(study: Study, task: str, found: Monitored) -> list[Block]:
    about, dates, length = study.task(task).task, study.manifest.provenance.dates, found.periods.length
    notes = []
    if not length:
        why = "have no dates" if dates == "absent" else "have shifted dates, so a month in them is no real month"
        notes.append(f"These records {why}. Changes over time cannot be seen, and all predictions are taken together.")
    elif about.next_stay:
        notes.append("This task waits for the next stay, however long, so no window closes. Only inputs are followed.")
    elif not found.periods.settled.any():
        notes.append("No month's outcomes are all known yet. Only inputs are followed.")
    return [Text(note, "caution") for note in notes]


def _level(found: Monitored) -> str:
    periods, change = found.periods, found.level[0]
    rows, more = periods.settled & change.run.rows(periods.period), change.size > 1
    if Sample(periods.labels[rows], periods.patients[rows]).suppression:
        events = f"{'more' if more else 'fewer'} events than expected"
    else:
        events = f"{rounded(100 * change.size, '.0f')} events for every 100 expected"
    sentence = f"The risks were too {'low' if more else 'high'} {periods.when(change.run)}: there were {events}."
    lasting = change.run.last == periods.period[periods.settled].max()
    return sentence + " If the export is sound, the command “heartgraph recalibrate” mends that." * bool(lasting)


def _findings(found: Monitored) -> list[Block]:
    sentences = [_level(found)] if found.level else []
    for change in found.ranking[:1]:
        sentences.append(
            f"The model ranked patients worse {found.periods.when(change.run)}: AUROC was {rounded(change.size)}, "
            f"against {written(found.tested)} when tested. Recalibrating cannot mend that; training again may."
        )
    if names := [f"“{name}”" for name in found.inputs.drop_duplicates("key")["name"]]:
        named = [*names[:_NAMED], *[counted(len(names) - _NAMED, "other")] * (len(names) > _NAMED)]
        sentences.append(f"Inputs that have shifted since training: {listed(named)}.")
    if not found.quiet:
        return [Text(sentence, "caution") for sentence in sentences]
    if found.table["predictions"].isna().all():
        return [Text("The patients are too few to notice a change.", "finding")]
    if not found.periods.length:
        sentence = "No input stands out against training. The Calibration page says whether the risks are right."
    elif (found.table["status"] == "closed").any():
        sentence = "No change stands out in observed against expected, discrimination or inputs. A small one may hide."
    else:
        sentence = "No input stands out against training. Too few outcomes are known to judge the risks."
    return [Text(sentence, "finding")]


def _charts(found: Monitored) -> list[Block]:
    table, length = found.table, found.periods.length
    blocks: list[Block] = []
    if not length:
        return blocks
    if (table["status"] == "closed").any():
        table = table[table["start"] <= table["start"][table["status"] == "closed"].max()]
        observed, auroc = (Series.of(table, name) for name in ("observed", "auroc"))
        rates = {"Observed": observed, "Expected": Series(table["expected"], ORANGE, "dashed")}
        ranking = {"AUROC": auroc}
        if found.tested.value is not None:
            ranking["When tested"] = Series(pd.Series(found.tested.value, table.index), GREY, "guide")
        spans = [
            [(found.periods.start(one.run.first), found.periods.start(one.run.last)) for one in changes[:1]]
            for changes in (found.level, found.ranking)
        ]
        gaps = " Gaps are suppressed, mostly for having few events." * bool((table["status"] == "suppressed").any())
        notes = [f"With 95% intervals.{gaps}{' The shading marks the change.' * bool(span)}" for span in spans]
        blocks += [
            Chart("Observed against expected", month_chart(table, rates, "Rate", ".0%", spans[0]), notes[0], True),
            Chart("Discrimination", month_chart(table, ranking, "AUROC", ".2f", spans[1]), notes[1], True),
        ]
    if found.table["predictions"].notna().any():
        blocks.append(Chart(f"Predictions each {length}", count_chart(found.table)))
    return blocks


def _by_period(found: Monitored, masked: bool) -> Table:
    table, length = found.table.iloc[::-1], found.periods.length

    def cells(name: str, form: str, otherwise: dict[str, str]) -> list[str]:
        return [
            written(Estimate(value=value, low=low, high=high), form)
            if status == "closed"
            else otherwise.get(status, NOTHING)
            for status, value, low, high in table[["status", name, f"{name}_low", f"{name}_high"]].to_numpy()
        ]

    shown = {
        (length or "period").capitalize(): table["period"],
        "Predictions": [
            (HIDDEN if masked else _FEW) if pd.isna(each) else count(each) for each in table["predictions"]
        ],
        "Observed": cells("observed", ".1%", {"open": "Still open", "suppressed": "Suppressed"}),
        "Expected": table["expected"].map(percentage),
        "Observed / expected": cells("ratio", ".2f", {}),
        "AUROC": cells("auroc", ".3f", {}),
        "Inputs shifted": [count(each) for each in table["inputs_shifted"]],
    }
    notes = [
        INTERVALS,
        f"A {length} counts once its windows have closed, because early events are known first." * bool(length),
        f"Most months have too few patients to be shown, so they are pooled by {length}."
        * (length not in (None, "month")),
        (WITHHELD if masked else f"Suppressed: fewer than {MIN_EVENTS} patients with the outcome, or without it.")
        * bool((table["status"] == "suppressed").any()),
    ]
    title = f"{length.capitalize()} by {length}" if length else "All predictions"
    return Table(title, pd.DataFrame(shown), " ".join(filter(None, notes)), found.table.drop(columns="start"))


def _inputs(found: Monitored) -> list[Block]:
    if found.inputs.empty:
        return []

    def figure(value: float, measure: str, unit: str) -> str:
        return percentage(value, 0) if measure == "share" else f"{number(float(f'{value:.3g}'))} {unit}".strip()

    runs = found.inputs[["first", "last"]].to_numpy()
    lines = found.inputs.assign(when=[found.periods.when(Run(*run)) for run in runs])
    shown = [
        {
            "Input": line["name"],
            "Kind": KIND_NAMES[line["kind"]],
            "Change": _DIRECTIONS[line["measure"], line["size"] > 0],
            **{
                title: otherwise if pd.isna(line[column]) else figure(line[column], line["measure"], line["unit"])
                for title, column, otherwise in [("In training", "training", _FEW), ("Here", "now", "Suppressed")]
            },
            "Clearest": line["when"].replace(" ", "\N{NO-BREAK SPACE}"),
        }
        for line in lines.to_dict("records")
    ]
    caption = "Medians, or shares of stays. Inputs need no outcome, so open months count too, but not uncoded stays."
    data = lines[["name", "kind", "unit", "measure", "training", "now", "when"]]
    return [Table("Inputs that have shifted", pd.DataFrame(shown), caption, data)]


def _masked(found: Monitored) -> Monitored:
    """A lone suppressed period would be the total less the others."""
    periods, table = found.periods, found.table.copy()
    groups = {periods.name(one): periods.period == one for one in np.unique(periods.period)}
    uncounted = table["period"].isin(withheld_groups(np.zeros_like(periods.labels), periods.patients, groups))
    settled = {name: rows[periods.settled] for name, rows in groups.items()}
    unjudged = withheld_groups(periods.labels[periods.settled], periods.patients[periods.settled], settled)
    hidden = (table["period"].isin(unjudged) | uncounted) & (table["status"] == "closed")
    table.loc[uncounted, ["predictions", "inputs_shifted"]] = pd.NA
    table.loc[hidden, table.select_dtypes(float).columns] = np.nan
    return replace(found, table=table.assign(status=table["status"].mask(hidden, "suppressed")))


@cached
def monitoring(study: Study, view: View) -> list[Block]:
    if study.manifest.as_of:
        return [Blank("Monitoring", ONLY_CURRENT)]
    found = monitor(study, view.task, view.model)
    found = _masked(found) if study.masked else found
    if found.table.empty:
        return [Blank("Monitoring", "There is no prediction here that the models did not learn from.")]
    record = study.origin.task(view.task).recalibration
    notes = [
        "A change is named only if it is large enough to matter, and so clear that chance would give one of its kind "
        f"on at most {percentage(FALSE_ALARMS, 0)} of looks, allowing for all the periods and inputs tested.",
        f"Calibration was fitted again on {fitted_to(record)}, who may be among these." if record else "",
    ]
    return [
        *_limits(study, view.task, found),
        *_findings(found),
        *_charts(found),
        *_inputs(found),
        _by_period(found, study.masked),
        Text(" ".join(filter(None, notes)), "note"),
    ]


SECTIONS = [Section("Monitoring", monitoring, ("task", "model"), lambda task: task.binary)]
