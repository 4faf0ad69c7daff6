"""What a patient is likely to be admitted with next, and the conditions that often come with their own."""

import pandas as pd

from engine.analysis.companions import often_with
from engine.analysis.reference_risks import output_names
from engine.clinic.focus import Focus
from engine.clinic.graph_layout import ROW, GraphLayout, Link, Node, caption, column
from engine.clinic.risks import scores_at
from engine.cohort.outputs import SUBTYPES, diagnosis_keys
from engine.study.reader import Study
from engine.wording import counted
from engine.wording.plain import diagnosis_code

MOST_CONDITIONS, MOST_NEIGHBOURS, NEIGHBOURS_EACH = 14, 14, 3


def _outcome_shown(focus: Focus) -> bool:
    return focus.hindsight and bool(pd.notna(focus.study.rows(focus.task)["label"].iloc[focus.row]))


def likely_diagnoses(focus: Focus) -> pd.DataFrame:
    """`Study.ranked` with each diagnosis's `code` and `name`. `happened` is False unless `_outcome_shown`."""
    study = focus.study
    ranked, outputs = study.ranked(focus.task, focus.row), study.task(focus.task).outputs
    keys = pd.Series([outputs[output] for output in ranked["output"]], dtype=str)
    happened = ranked["happened"] & _outcome_shown(focus)
    codes = [diagnosis_code(*key.split(":", 1)) for key in keys]
    names = output_names(study, focus.task).set_index("key")["name"]
    return ranked.assign(code=codes, name=keys.map(names), happened=happened)


def subtype_risks(focus: Focus) -> pd.DataFrame:
    """`name`, `code`, `risk`, `low`, `high` and `happened` for each heart-failure subtype, likeliest first."""
    study, task, row, known, subtypes = focus.study, focus.task, focus.row, _outcome_shown(focus), []
    for output, code in enumerate(study.task(task).outputs):
        scores = scores_at(study, task, range(row, row + 1), output)
        name = SUBTYPES[code] + " (uncalibrated)" * (not scores.calibrated)
        happened = known and study.subtype_labels(task)[row, output]
        subtypes.append((name, diagnosis_code("ICD9", code), scores.risk[0], scores.low[0], scores.high[0], happened))
    table = pd.DataFrame(subtypes, columns=["name", "code", "risk", "low", "high", "happened"])
    return table.sort_values("risk", ascending=False, ignore_index=True)


def neighbourhood(study: Study, stay: int) -> GraphLayout | None:
    """A stay's diagnoses on the left, and on the right the others that most often come with them. None if none do."""
    own = study.codes.iloc[study.timeline.diagnoses[[stay]].indices]
    edges = often_with(study, own.index.tolist(), len(own) + NEIGHBOURS_EACH)
    edges = edges[~edges["target_key"].isin(diagnosis_keys(own))].groupby("source").head(NEIGHBOURS_EACH)
    for end, most in ("source", MOST_CONDITIONS), ("target_key", MOST_NEIGHBOURS):
        edges = edges[edges[end].isin(edges.groupby(end)["weight"].sum().nlargest(most).index)]
    if edges.empty:
        return None

    # Placing each end near the mean of its partners untangles most crossings.
    edges = edges.assign(place=pd.factorize(edges["target_key"])[0], name=edges["source"].map(own["name"]))
    for end in "source", "target_key", "source":
        edges["place"] = edges.groupby(end)["place"].transform("mean")
        edges[f"{end}_place"] = edges["place"]
    sources, targets = (
        edges.sort_values(f"{end}_place", kind="stable").groupby(end, sort=False) for end in ("source", "target_key")
    )
    nodes, heaviest = [], targets["weight"].sum().max()
    for y, (source, group) in zip(column(sources.ngroups, 1.2 * ROW), sources, strict=True):
        name = group["name"].iloc[0]
        nodes.append(
            Node(f"own {source}", "diagnosis", caption(name), f"{name}\nCoded this stay", -150, y, "left", 0.3)
        )
    for y, (key, group) in zip(column(targets.ngroups, 1.2 * ROW), targets, strict=True):
        name, weight = group["target_name"].iloc[0], group["weight"].sum() / heaviest
        tooltip = "\n".join([name, "Not coded this stay. Often co-occurs with:", *group["name"]])
        nodes.append(Node(f"other {key}", "diagnosis", caption(name), tooltip, 150, y, "right", weight, hollow=True))
    ends = "own " + edges["source"].astype(str), "other " + edges["target_key"]
    links = list(map(Link, *ends, 0.15 + 0.6 * edges["weight"] / edges["weight"].max()))
    shown = f"Showing {sources.ngroups} of the stay's {counted(len(own), 'code')}"
    return GraphLayout(
        nodes, links, notes=[f"{shown}, each with at most {NEIGHBOURS_EACH} of its commonest companions."]
    )
