"""The 27 items of TRIPOD+AI (doi:10.1136/bmj-2023-078378), in order, then the evidence for a PROBAST+AI appraisal."""

import pandas as pd

from engine.report.chapter import Chapter, for_authors
from engine.report.methods import methods, source
from engine.report.results import results
from engine.research.blocks import Block, Table, Text
from engine.research.comparison import compared, headline, verdict
from engine.research.estimates import MODELS, RETROSPECTIVE, judged_on
from engine.research.section import PARTS, has_parts
from engine.study.reader import Study
from engine.wording import written


def _standing(study: Study) -> list[str]:
    warnings = []
    if study.manifest.provenance.synthetic:
        warnings.append("Synthetic data: these patients are simulated, and the figures say nothing about real ones.")
    elif study.origin.manifest.provenance.synthetic:
        warnings.append("The models were trained on synthetic data. Do not act on their risks.")
    return warnings + [RETROSPECTIVE] * study.retrospective


def _abstract(study: Study) -> Table:
    lines = []
    for task, entry in study.tasks.items():
        measure = f"{MODELS[entry.lead]}, {headline(study, task)}"
        for part in PARTS if has_parts(entry.task) and entry.task.outputs == "binary" else PARTS[:1]:
            found = compared(study, task, part)
            title = entry.task.title if part == "All patients" else f"{entry.task.title}: {part.lower()} only"
            score = written(found.scores(entry.lead)[found.metrics[0]])
            lines.append((title, measure, score, verdict(study, task, part)))
    shown = pd.DataFrame(lines, columns=["Task", "Measure", "Value", "Against simple models"])
    return Table("Main results", shown, "Brackets hold 95% intervals. A tie means that the paired interval holds 0.")


def _limits(study: Study) -> list[Block]:
    limits = _standing(study)
    if not study.manifest.scored:
        limits.append("Internal validation says nothing about another hospital or a later year.")
    limits.append("Outcomes come from the records, so a stay or a death elsewhere is missed.")
    for task, entry in study.tasks.items():
        found, calibrators = compared(study, task, "All patients"), study.model(task).calibrators
        reasons = dict.fromkeys(
            f"{one.reason}{' That holds for some codes.' * (len(calibrators) > 1)}" for one in calibrators if one.reason
        )
        if own := " ".join(filter(None, [found.reason or found.caution, *reasons])):
            limits.append(f"{entry.task.title}. {own}")
    return [*map(Text, limits), for_authors("Other limits, and their effect on bias and on generalisability.")]


def _appraisal() -> Table:
    evidence = {
        "Participants and data": "Items 5, 6, 7 and 20",
        "Predictors": "Items 9 and 11",
        "Outcome": "Items 8 and 26",
        "Analysis": "Items 10 to 16, 21 and 23",
    }
    table = pd.DataFrame({"Domain": list(evidence), "Evidence": list(evidence.values()), "Appraiser's judgement": ""})
    return Table("PROBAST+AI domains", table, "A report cannot judge its own risk of bias, so that column is empty.")


def chapters(study: Study) -> list[Chapter]:
    work = "External validation" if study.manifest.scored else "Development and internal validation"
    titles = "; ".join(entry.task.title for entry in study.tasks.values())
    preface: list[Block] = [
        *(Text(warning, "caution") for warning in _standing(study)),
        Text(
            f"The study was made on {study.manifest.created:%Y-%m-%d}. Numbers in the headings are the items of the "
            "TRIPOD+AI checklist. Dashed boxes mark what cannot be computed. The report holds no patient's records.",
            "note",
        ),
    ]
    packages = ", ".join(f"{name} {version}" for name, version in study.origin.manifest.packages.items())
    use = (
        "HeartGraph is research software, not a medical device. It needs coded hospital records, and marks a score "
        "that rests on almost no data or on mostly unknown codes."
    )
    introduction = [
        Chapter(
            "Background", [for_authors("The clinical context, intended use and users, and known inequalities.")], item=3
        ),
        Chapter("Objectives", [Text(f"{work} of the models, and their comparison on identical patients.")], item=4),
    ]
    openness: list[Block] = [
        Text(f"Trained with {packages}."),
        for_authors("Funding, conflicts of interest, protocol, registration, and how to obtain the data and the code."),
    ]
    discussion = [
        Chapter(
            "Interpretation",
            [for_authors("What the results mean, with fairness and earlier studies in view.")],
            item=25,
        ),
        Chapter("Limitations", _limits(study), item=26),
        Chapter("Usability", [Text(use), for_authors("Who would act on a risk, how, and the next steps.")], item=27),
    ]
    summary = [
        Chapter("Title", [Text(f"{work} of models that predict from hospital records. {titles}.")], item=1),
        Chapter("Abstract", [Text(f"{source(study)} {judged_on(study)}"), _abstract(study)], item=2),
    ]
    return [
        Chapter("Summary", preface, summary),
        Chapter("Introduction", parts=introduction),
        methods(study),
        Chapter("Open science", openness, item=18),
        Chapter("Patient and public involvement", [for_authors("How they took part, or that they did not.")], item=19),
        results(study),
        Chapter("Discussion", parts=discussion),
        Chapter("Risk of bias", [_appraisal()]),
    ]
