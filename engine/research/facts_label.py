"""The one-page facts label of a prediction: what it is for, whom it was made on, and when not to use it."""

import pandas as pd

from engine.analysis.development import split_counts
from engine.clinic.facts import fitted_to
from engine.evaluation.estimate import MIN_GROUP_PATIENTS
from engine.research.blend import weights_in_words
from engine.research.design import among_all_adults, design_of, learnt_from
from engine.research.spread import spread_in_words
from engine.research.verdict import PAIRS, VerdictText, as_tested, headlines_by_part, verdict_text
from engine.study.manifest import Recalibration
from engine.study.reader import Study
from engine.wording import counted, day, in_100, listed, sentences, whole
from engine.wording.plain import KIND_NAMES


def _performance(study: Study, verdict: VerdictText) -> list[str]:
    """How a model did on the held-out patients of `study`."""
    if not verdict.headline:
        return [verdict.sentence, verdict.calibration]
    task, models = verdict.entry.task, verdict.entry.models
    rate = models[verdict.model].summary["prevalence"].value if task.binary else None
    base_rate = "" if rate is None else f"The outcome followed {in_100(rate)} of these predictions."
    parts = [part for part in models[verdict.model].about.parts if part in models]
    alone = [f"{models[part].about.title} {verdict_text(study, task.name, part).headline}" for part in parts]
    return [
        verdict.sentence if task.ranked else f"{verdict.sentence} {PAIRS}",
        f"Its parts alone: {listed(alone)}." if alone else "",
        verdict.rival,
        sentences(verdict.bedside, verdict.missing_inputs),
        sentences(base_rate, verdict.calibration),
        verdict.verdict.score.caution or "",
    ]


def _people(study: Study, task: str) -> list[str]:
    flow, source = study.task(task).flow, study.manifest.provenance
    tested = split_counts(study, task).set_index("Split")["Patients"].get("Test", 0)
    held_out = f"fewer than {MIN_GROUP_PATIENTS}" if pd.isna(tested) else f"{tested:,}"
    design = design_of(study)
    how = f"Of these patients {held_out} were held out for testing."
    if study.cross_validated:
        how = "The model learnt from all of them. Its figures come from fitting it again without each test fold."
    return [
        f"{counted(flow[-1].rows, 'prediction')} for {counted(flow[-1].patients, 'patient')}, from "
        f"{'simulated' if source.synthetic else source.source} records. {how}",
        sentences(design.sentence, design.repeats),
        f"Included: {'; '.join(step.rule[0].lower() + step.rule[1:] for step in flow[1:] or flow)}.",
        learnt_from(study, task),
    ]


def _recalibrated(record: Recalibration, model: str) -> list[str]:
    before, after = (whole(scores[model]["observed_expected"].value or 0) for scores in (record.before, record.after))
    return [
        f"Since that test, its risks were fitted again on {fitted_to(record)}. It ranks patients as it did.",
        f"Among {record.checked_on:,} others there, {after} events happened for every 100 that it now expects, and "
        f"{before} for every 100 that it expected before.",
    ]


def facts_label(study: Study, task: str) -> dict[str, list[str]]:
    """The label's sentences by heading. A sentence that does not apply is empty."""
    origin = study.origin
    entry, model = study.task(task), study.model(task)
    inputs = "Age, sex and the registry's mapped columns" if study.is_registry else model.about.inputs
    label = {
        "What it says": [
            f"How many in 100 patients {entry.task.event}, predicted at {entry.task.predicted_at}.",
            *entry.task.caveats,
        ],
        "Use": [
            "To decide whose record to look at first. It is research software, and not an approved medical device."
        ],
        "Model": [
            f"From {model.about.phrase}, trained on {day(pd.Timestamp(origin.manifest.created))}.",
            weights_in_words(study, task),
            f"{inputs}, as known at the prediction time. It does not read notes, images, race, insurance or language.",
            f"It was also made without {listed(study.settings.without)}." if study.settings.without else "",
        ],
        "Made and tested on": _people(origin, task),
        "How well it did": _performance(origin, as_tested(study, task))
        + ([] if study.external else [*headlines_by_part(study, task), spread_in_words(study, task)])
        + [among_all_adults(origin, task)],
    }
    if record := origin.task(task).recalibration:
        label["Recalibrated"] = _recalibrated(record, entry.lead)
    if study.external:
        names = {str(kind): name.lower() for kind, name in KIND_NAMES.items()}
        known = ", ".join(f"{names[kind.kind]} {kind.known_share:.0%}" for kind in study.manifest.coverage)
        label["On the patients scored here"] = [
            *_performance(study, verdict_text(study, task)),
            *headlines_by_part(study, task),
            f"Entries the model knows: {known}.",
        ]
    label["What the range means"] = [
        f"{model.band.meaning} A narrow range does not make the risk right: all the models can be wrong together."
        if model.band.name
        else "There is one model, so there is no range. That does not make the risk certain."
    ]
    warnings = {
        "On real patients: it learned from simulated ones.": origin.manifest.provenance.synthetic,
        "To guide care: its cohort and inputs were chosen with hindsight.": study.retrospective,
        "To choose or withhold a treatment. It learned what goes with an outcome, not what causes it.": True,
        "At another hospital, or after coding practice changes, until it has been checked there.": True,
        "For a patient marked as outside the population, as having almost no data or mostly unknown codes.": True,
        "As a count of all such events: it sees only the stays in these records.": not (
            entry.task.within_stay or entry.task.from_file or study.is_registry
        ),
    }
    return label | {"Do not use it": [warning for warning, applies in warnings.items() if applies]}
