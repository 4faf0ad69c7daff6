"""HTML for a notebook. It has no script and fetches nothing, and since notebooks travel, it has no patient's rows."""

from base64 import b64encode
from html import escape
from typing import TYPE_CHECKING, Any

import pandas as pd

from engine.clinic.facts import study_warnings
from engine.evaluation.masking import is_small
from engine.experiments.runs import Experiment
from engine.publishing.exhibits import Exhibits
from engine.publishing.index import listing
from engine.publishing.outline import experiment_parts
from engine.report.methods import source
from engine.research.blocks import Blank, Block, Cards, Chart, Table, Text
from engine.research.comparison import every_task
from engine.research.estimates import INTERVALS, METRICS, judged_on
from engine.research.markup import STYLE, cards_html, table_html
from engine.research.masking import HIDDEN, for_publication
from engine.research.section import View
from engine.study.reader import Study
from engine.wording import NOTHING, count, written

if TYPE_CHECKING:
    from engine.pipeline.prediction import Predictions

_STYLE = ".hg-table table { table-layout: auto; } .hg-table td, .hg-table th { text-align: left !important; }"


def _study(study: Study) -> list[Block]:
    public = for_publication(study)
    return [
        Text(f"Study {study.name}", "heading"),
        *(Text(f"{warning} {meaning}", "caution") for warning, meaning in study_warnings(study).items()),
        Text(f"{source(public)} {judged_on(public)}"),
        *every_task(public, View()),
        Text("engine.api.exhibits(study) has every table and figure.", "note"),
    ]


def _predictions(predictions: "Predictions") -> list[Block]:
    lines = []
    for (task, model), patients in predictions.table.groupby(["task", "model"], observed=True, sort=False)[
        "subject_id"
    ]:
        scores = predictions.validation.get((str(task), str(model)), {})
        metric = next((name for name in ("auroc", "recall_10") if name in scores and scores[name].value), None)
        score = f"{METRICS[metric]} {written(scores[metric])}" if metric else NOTHING
        lines.append((task, model, HIDDEN if is_small(patients.nunique()) else count(patients.nunique()), score))
    shown = pd.DataFrame(lines, columns=["Task", "Model", "Patients", "On new patients with outcomes"])
    caption = f"{INTERVALS} The rows are in .table, which is patient data."
    return [*(Text(one, "caution") for one in predictions.mismatches), Table("Predictions", shown, caption)]


def _experiment(experiment: Experiment) -> list[Block]:
    (part,) = experiment_parts(experiment, masked=True)
    title = f"{experiment.kind.capitalize()}: {experiment.setup.task.title}"
    return [Text(title, "heading"), Text(part.about, "note"), *part.blocks]


def _contents(exhibits: Exhibits) -> list[Block]:
    found = listing([one for group in exhibits.groups for one in exhibits.within(group)])
    shown = found.loc[found["name"].isin(list(exhibits)), ["name", "kind", "title"]].rename(columns=str.capitalize)
    return [Table(f"Tables and figures of {exhibits.name}", shown)]


def _html(block: Block) -> str:
    match block:
        case Text():
            tag = {"heading": "h3", "caution": "strong", "note": "small"}.get(block.tone, "span")
            return f'<div style="margin:.6em 0"><{tag}>{escape(block.text)}</{tag}></div>'
        case Cards():
            return cards_html(block)
        case Blank():
            body, caption = "", block.reason
        case Table():
            body, caption = table_html(block), block.caption
        case Chart():
            picture = f"data:image/svg+xml;base64,{b64encode(block.drawn('svg')).decode()}"
            size = f'width="{460 if block.half else 860}" style="display:block;max-width:100%"'
            body, caption = f'<img src="{picture}" alt="{escape(block.title)}" {size}>', block.caption
    return (
        f'<div style="margin:1em 0"><b>{escape(block.title)}</b>{body}<div><small>{escape(caption)}</small></div></div>'
    )


def html_of(shown: Any) -> str:
    match shown:
        case Study():
            blocks = _study(shown)
        case Experiment():
            blocks = _experiment(shown)
        case Exhibits():
            blocks = _contents(shown)
        case Text() | Cards() | Table() | Chart() | Blank():
            blocks = [shown]
        case _:
            blocks = _predictions(shown)
    # Jupyter would otherwise read the text between two dollar signs as mathematics.
    body = f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_html, blocks))}</div>'
    return f"<style>{STYLE}{_STYLE}</style>{body}"
