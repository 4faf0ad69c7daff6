"""The one-page facts label of a prediction: what it is for, whom it was made on, and when not to use it."""

import pandas as pd

from engine.analysis.development import split_counts
from engine.clinic.facts import fitted_to
from engine.evaluation.estimate import MIN_GROUP_PATIENTS
from engine.research.design import design_of
from engine.research.spread import spread_in_words
from engine.research.verdict import PAIRS, Told, apart, as_tested, share, told
from engine.study.manifest import Recalibration
from engine.study.reader import Study
from engine.wording import counted, day, in_100, listed, whole
from engine.wording.plain import KIND_NAMES


def _performance(found: Told) -> list[str]:
    task, models = found.entry.task, found.entry.models
    rate = models[found.model].summary["prevalence"].value if task.binary else None
    base = "" if rate is None else f"The outcome followed {in_100(rate)} of these predictions."
    if not found.headline:
        return [found.sentence, found.calibration]
    parts = [models[part] for part in models[found.model].about.parts if part in models]
    alone = [f"{part.about.title} {share(part.summary['auroc'])}" for part in parts]
    return [
        found.sentence + f" {PAIRS}" * (not task.ranked),
        f"Its parts alone: {listed(alone)}." * bool(alone),
        found.rival,
        f"{base} {found.calibration}".strip(),
        found.verdict.score.caution or "",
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
        f"{design.sentence} {design.repeats}".strip(),
        f"Included: {'; '.join(step.rule[0].lower() + step.rule[1:] for step in flow[1:])}.",
    ]


def _recalibrated(record: Recalibration, model: str) -> list[str]:
    before, after = (whole(each[model]["observed_expected"].value or 0) for each in (record.before, record.after))
    return [
        f"Since that test, its risks were fitted again on {fitted_to(record)}. It ranks patients as it did.",
        f"Among {record.checked_on:,} others there, {after} events happened for every 100 that it now expects, and "
        f"{before} for every 100 that it expected before.",
    ]


def facts_label(study: Study, task: str) -> dict[str, list[str]]:
    """Sentences under headings. Some sentences are empty."""
    origin = study.origin
    entry, model = study.task(task), study.model(task)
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
            f"{model.about.inputs}, as known at the prediction time. It does not read notes, "
            "images, race, insurance or language.",
        ],
        "Made and tested on": _people(origin, task),
        "How well it did": _performance(as_tested(study, task))
        + ([] if study.external else [*apart(study, task), spread_in_words(study, task)]),
    }
    if record := origin.task(task).recalibration:
        label["Recalibrated"] = _recalibrated(record, entry.lead)
    if study.external:
        names = {str(kind): name.lower() for kind, name in KIND_NAMES.items()}
        known = ", ".join(f"{names[kind.kind]} {kind.known_share:.0%}" for kind in study.manifest.coverage)
        label["On the patients scored here"] = [
            *_performance(told(study, task)),
            *apart(study, task),
            f"Entries the model knows: {known}.",
        ]
    label["What the range means"] = [
        f"{model.band.meaning} A narrow range does not make the risk right: all the models can be wrong together."
        if model.band.name
        else "There is one model, so there is no range. That does not make the risk certain."
    ]
    label["Do not use it"] = [
        "On real patients: it learned from simulated ones." * origin.manifest.provenance.synthetic,
        "To guide care: its cohort and inputs were chosen with hindsight." * study.retrospective,
        "To choose or withhold a treatment. It learned what goes with an outcome, not what causes it.",
        "At another hospital, or after coding practice changes, until it has been checked there.",
        "For a patient marked as outside the population, as having almost no data or mostly unknown codes.",
        "As a count of all such events: it sees only the stays in these records."
        * (not entry.task.within_stay and not entry.task.from_file),
    ]
    return label
