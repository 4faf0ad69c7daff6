"""What a patient is likely to be admitted with next, and the conditions that often come with those coded now."""

from itertools import chain
from os.path import commonprefix
from statistics import mode

import pandas as pd
from scipy import sparse

from engine.analysis.companions import often_with
from engine.analysis.reference_risks import output_names
from engine.clinic.focus import Focus
from engine.clinic.graph_layout import ROW, GraphLayout, Link, Node, caption, column
from engine.clinic.risks import scores_at
from engine.cohort.outcomes import outcomes_of
from engine.cohort.outputs import SUBTYPES, diagnosis_keys
from engine.study.reader import Study, cached
from engine.terminology.icd import are_twins, twins_of
from engine.wording import counted
from engine.wording.plain import diagnosis_code

MOST_CONDITIONS, MOST_NEIGHBOURS, NEIGHBOURS_EACH = 14, 14, 3
_OTHER_VERSION = {"ICD9": "ICD10", "ICD10": "ICD9"}

Diagnosis = tuple[str, str]
"""A system and a code."""


def _outcome_shown(focus: Focus) -> bool:
    return focus.hindsight and bool(pd.notna(focus.study.rows(focus.task)["label"].iloc[focus.row]))


@cached
def _following(study: Study, task: str) -> sparse.csr_array:
    return outcomes_of(study.timeline, study.task(task).task).following


def _coded(study: Study, stays: list[int]) -> dict[Diagnosis, str]:
    """Name the diagnoses of some stays."""
    codes = study.codes.iloc[study.timeline.diagnoses[stays].indices]
    return {(system, code): name for system, code, name in codes[["system", "code", "name"]].to_numpy()}


def _version_in_use(focus: Focus, listed: list[Diagnosis]) -> str:
    """Find the ICD version of the patient's latest stay so far that has ICD codes, or else that of most of the `listed`
    diagnoses. It is "" if they are not ICD codes either."""
    stays = (_coded(focus.study, [stay]) for stay in range(focus.stay, focus.stays.start - 1, -1))
    for diagnoses in chain(stays, [listed]):
        if versions := [system for system, _ in diagnoses if system in _OTHER_VERSION]:
            return max(_OTHER_VERSION, key=versions.count)
    return ""


def _recoded(diagnosis: Diagnosis, version: str, preferred: list[Diagnosis]) -> Diagnosis:
    """Give a diagnosis in an ICD version: its first twin among `preferred`, or else the start that its twins in their
    commonest category share. One that has no twin stays as it is."""
    if diagnosis[0] != _OTHER_VERSION.get(version):
        return diagnosis
    if listed := next((twin for twin in preferred if are_twins(diagnosis, twin)), None):
        return listed
    if not (twins := twins_of(*diagnosis)):
        return diagnosis
    category = mode(twin[:3] for twin in twins)
    return version, commonprefix([twin for twin in twins if twin.startswith(category)])  # noqa: RUF071 (not paths)


def likely_diagnoses(focus: Focus) -> pd.DataFrame:
    """Return `Study.ranked` with each diagnosis's `code` and `name`, in the ICD version that the patient is coded in.

    Twins in the two versions share the row of the likelier. `happened` is False unless the outcome is shown."""
    study, task = focus.study, focus.task
    ranked, outputs = study.ranked(task, focus.row), study.task(task).outputs
    listed: list[Diagnosis] = [outputs[output].partition(":")[::2] for output in ranked["output"]]
    now = _coded(study, [focus.stay])
    later = _coded(study, _following(study, task)[[focus.stay]].indices.tolist()) if _outcome_shown(focus) else {}
    version = _version_in_use(focus, listed)
    shown = [_recoded(diagnosis, version, [*now, *listed]) for diagnosis in listed]
    names = {key.partition(":")[::2]: name for key, name in output_names(study, task)[["key", "name"]].to_numpy()} | now
    table = ranked.assign(
        code=[diagnosis_code(*diagnosis) for diagnosis in shown],
        name=[names.get(recoded, names.get(diagnosis, "")) for recoded, diagnosis in zip(shown, listed, strict=True)],
        recurring=ranked["recurring"] | pd.Series([diagnosis in now for diagnosis in shown], ranked.index, bool),
        happened=[
            any(coded in (recoded, diagnosis) or are_twins(coded, recoded) for coded in later)
            for recoded, diagnosis in zip(shown, listed, strict=True)
        ],
    )
    return table.drop_duplicates("code", ignore_index=True)


def subtype_risks(focus: Focus) -> pd.DataFrame:
    """Return `name`, `code`, `risk`, `low`, `high` and `happened` for each heart-failure subtype, likeliest first."""
    study, task, row, known, subtypes = focus.study, focus.task, focus.row, _outcome_shown(focus), []
    for output, code in enumerate(study.task(task).outputs):
        scores = scores_at(study, task, range(row, row + 1), output)
        name = SUBTYPES[code] if scores.calibrated else f"{SUBTYPES[code]} (uncalibrated)"
        happened = known and study.subtype_labels(task)[row, output]
        subtypes.append((name, diagnosis_code("ICD9", code), scores.risk[0], scores.low[0], scores.high[0], happened))
    table = pd.DataFrame(subtypes, columns=["name", "code", "risk", "low", "high", "happened"])
    return table.sort_values("risk", ascending=False, ignore_index=True)


def neighbourhood(study: Study, stay: int) -> GraphLayout | None:
    """Lay out a stay's diagnoses on the left, and on the right those that most often come with them, if any do."""
    coded = study.codes.iloc[study.timeline.diagnoses[[stay]].indices]
    edges = often_with(study, coded.index.tolist(), len(coded) + NEIGHBOURS_EACH)
    edges = edges[~edges["target_key"].isin(diagnosis_keys(coded))].groupby("source").head(NEIGHBOURS_EACH)
    for end, most in ("source", MOST_CONDITIONS), ("target_key", MOST_NEIGHBOURS):
        edges = edges[edges[end].isin(edges.groupby(end)["weight"].sum().nlargest(most).index)]
    if edges.empty:
        return None

    # Placing each end near the mean of its partners untangles most crossings.
    edges = edges.assign(place=pd.factorize(edges["target_key"])[0], name=edges["source"].map(coded["name"]))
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
    shown = f"Showing {sources.ngroups} of the stay's {counted(len(coded), 'code')}"
    return GraphLayout(
        nodes, links, notes=[f"{shown}, each with at most {NEIGHBOURS_EACH} of its commonest companions."]
    )
