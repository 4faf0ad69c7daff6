"""HTML for a notebook. It has no script and fetches nothing, and since notebooks travel, it has no patient's rows."""

from base64 import b64encode
from typing import Any

import pandas as pd

from engine.analysis.publication import for_publication
from engine.analysis.view import View
from engine.evaluation.estimate import Estimate
from engine.evaluation.masking import is_small
from engine.experiments.runs import Experiment
from engine.reporting.checklist import warnings_of
from engine.reporting.html import STYLE, block_html, image_html
from engine.reporting.methods import source
from engine.reporting.tables_and_figures import TablesAndFigures, experiment_sections, listing
from engine.research.blocks import Block, Chart, Table, Text, cautions, formatted
from engine.research.comparison_page import every_task
from engine.research.design import judged_on
from engine.research.estimates import INTERVALS, METRICS, count_or_suppressed
from engine.study.reader import Study
from engine.wording import NOTHING, written

_UNDO_JUPYTER = ".hg-table table { table-layout: auto; } .hg-table td, .hg-table th { text-align: left !important; }"


def _study(study: Study) -> list[Block]:
    public = for_publication(study)
    return [
        Text(f"Study {study.name}", "heading"),
        *cautions(warnings_of(study)),
        Text(f"{source(public)} {judged_on(public)}"),
        *every_task(public, View()),
        Text("engine.api.exhibits(study) has every table and figure.", "note"),
    ]


def _predictions(rows: pd.DataFrame, validation: dict[tuple[str, str], dict[str, Estimate]]) -> Table:
    lines = []
    for (task, model), patients in rows.groupby(["task", "model"], observed=True, sort=False)["subject_id"]:
        scores = validation.get((str(task), str(model)), {})
        metric = next((name for name in ("auroc", "recall_10") if name in scores and scores[name].value), None)
        score = f"{METRICS[metric]} {written(scores[metric])}" if metric else NOTHING
        lines.append((task, model, None if is_small(patients.nunique()) else patients.nunique(), score))
    table = pd.DataFrame(lines, columns=["Task", "Model", "Patients", "On new patients with outcomes"])
    caption = f"{INTERVALS} The rows are in .table, which is patient data."
    return Table("Predictions", table, caption, formatted({"Patients": count_or_suppressed}))


def _blocks_of(shown: Any) -> list[Block]:
    if isinstance(shown, Block):
        return [shown]
    if isinstance(shown, Study):
        return _study(shown)
    if isinstance(shown, Experiment):
        (section,) = experiment_sections(shown, masked=True)
        heading = Text(f"{section.title}: {shown.setup.task.title}", "heading")
        return [heading, Text(section.about, "note"), *section.blocks]
    if isinstance(shown, TablesAndFigures):
        index = listing([named for folder in shown.folders for named in folder.contents])
        contents = index.loc[index["name"].isin(list(shown)), ["name", "kind", "title"]].rename(columns=str.capitalize)
        return [Table(f"Tables and figures of {shown.name}", contents)]
    return [*cautions(shown.mismatches), _predictions(shown.table, shown.validation)]  # what `predict` returns


def _picture(chart: Chart) -> str:
    return image_html(chart, f"data:image/svg+xml;base64,{b64encode(chart.drawn('svg')).decode()}")


def html_of(shown: object) -> str:
    """The HTML of anything that is `Displayed`."""
    body = "".join(block_html(block, _picture) for block in _blocks_of(shown))
    # Jupyter would otherwise read the text between two dollar signs as mathematics.
    return f'<style>{STYLE}{_UNDO_JUPYTER}</style><div class="hg-blocks tex2jax_ignore mathjax_ignore">{body}</div>'
