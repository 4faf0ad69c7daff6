"""A study's models without any patient's rows: what `share` writes, and what `predict --browse` keeps as `origin`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from engine.analysis import development, reference_risks
from engine.analysis.cohort_tables import characteristics
from engine.analysis.companions import companions
from engine.analysis.headlines import with_headlines
from engine.analysis.training_profile import training_inputs, training_profile
from engine.clinic.facts import recalibration_note
from engine.errors import StudyError
from engine.graph.phkg import Graph
from engine.graph.text import TextVectors
from engine.graph.vocabulary import Vocabulary, code_keys
from engine.progress import console
from engine.schema import Provenance
from engine.study.draft import Draft, drafting
from engine.study.manifest import Manifest
from engine.study.reader import Study, find_studies

_AGGREGATES = [
    companions,
    reference_risks.typical,
    reference_risks.outcomes_by_risk,
    reference_risks.output_names,
    development.split_counts,
    development.training_rates,
    characteristics,
    training_inputs,
    training_profile,
]


def _known_descriptions(vocabulary: Vocabulary) -> pd.Series:
    """Those of the vocabulary's own concepts. A study also holds others, which may be a single patient's."""
    levels, codes = vocabulary.levels, np.arange(len(vocabulary.codes))
    code_id = pd.Index(code_keys(vocabulary.codes)).get_indexer(pd.Index(levels["key"]))
    edges = pd.concat(
        [
            pd.DataFrame({"code_id": code_id, "value": levels["typical"], "text": levels["result"], "abnormal": False}),
            *(pd.DataFrame({"code_id": codes, "abnormal": abnormal}) for abnormal in (False, True)),
        ],
        ignore_index=True,
    )
    return vocabulary.link(vocabulary.codes, edges[edges["code_id"] >= 0]).table["description"]


def without_others(text: TextVectors, vocabulary: Vocabulary, graph: Graph) -> TextVectors:
    """The vectors that a study of new patients keeps: the vocabulary's, and those of its own graph."""
    return text.only(pd.concat([_known_descriptions(vocabulary), graph.concepts.table["description"]]))


def add_models(draft: Draft, origin: Study) -> Manifest:
    draft.add_vocabulary(origin.vocabulary, origin.text.only(_known_descriptions(origin.vocabulary)))
    draft.add_members_of(origin)
    for about in _AGGREGATES:
        draft.add_aggregates(about.shared(origin))
    provenance = replace(origin.manifest.provenance, findings=[])  # many count one or two rows
    changes = {"holds": "no patients", "shared_from": origin.models_id, "provenance": provenance}
    return with_headlines(origin).model_copy(update=changes)


def add_origin(draft: Draft, origin: Study) -> None:
    draft.origin.seal(add_models(draft.origin, origin))


def same_files(fingerprints: dict[str, str], given: Provenance) -> bool:
    return set(given.fingerprints.values()) == set(fingerprints.values())


def may_validate(shared: Study, given: Provenance) -> bool:
    """Shared models have nothing to recognise their own patients by, except their files' checksums. Say so."""
    used = [("trained", shared.manifest.provenance.fingerprints)]
    if note := recalibration_note(shared):
        console.print(f"These models were recalibrated. {note}")
        used += [("recalibrated", e.recalibration.fingerprints) for e in shared.tasks.values() if e.recalibration]
    for how, fingerprints in used:
        if same_files(fingerprints, given):
            console.print(f"These models were {how} on these very files, so they are not validated on them.")
            return False
    console.print("Shared models cannot recognise patients they were trained on. Every patient here counts as new.")
    return True


def require_own_folder(study: Study, out: Path) -> None:
    if study.folder.resolve().is_relative_to(out.resolve()):
        raise StudyError("--out would replace the study itself. Give the models a folder of their own.")
    if find_studies(out) == [out] and any(out.glob("records/*")):
        raise StudyError(f"{out} holds a study with its patients, which models never replace. Choose another --out.")


def share(study: Study, out: Path, overwrite: bool = False) -> Study:
    require_own_folder(study, out)
    with drafting(out, {}, overwrite) as draft:
        return draft.publish(add_models(draft, study.origin))
