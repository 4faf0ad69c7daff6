"""The 27 items of TRIPOD+AI (doi:10.1136/bmj-2023-078378), in order, then the evidence for a PROBAST+AI appraisal."""

from collections.abc import Callable

import pandas as pd

from engine.analysis.view import EVERYONE, parts_of
from engine.clinic.facts import study_warnings
from engine.reporting.html import Chapter
from engine.reporting.methods import for_authors, methods, source
from engine.reporting.results_chapter import events, results, specification
from engine.research.blocks import Block, Table, Text, cautions
from engine.research.design import design_of, judged_on
from engine.research.estimates import masking_note, with_intervals
from engine.research.verdict import TIES, headline_name, verdict_text
from engine.study.reader import Study
from engine.wording import day, sentences

_VALUE = ["Value", "Value low", "Value high"]


def warnings_of(study: Study) -> list[str]:
    return [f"{warning} {meaning}" for warning, meaning in study_warnings(study).items()]


def _abstract_cells(results: pd.DataFrame) -> pd.DataFrame:
    return results.assign(Value=with_intervals(results, columns=_VALUE)).drop(columns=_VALUE[1:])


def _abstract(study: Study) -> Table:
    lines = []
    for task, entry in study.tasks.items():
        measure = f"{study.model(task).about.title}, {headline_name(entry.task)}"
        for part in parts_of(entry.task) if entry.task.binary else [EVERYONE]:
            text = verdict_text(study, task, part=part)
            title = entry.task.title if part == EVERYONE else f"{entry.task.title}: {part[0].lower()}{part[1:]}"
            score = text.verdict.score
            lines.append((title, measure, score.value, score.low, score.high, text.evidence))
    table = pd.DataFrame(lines, columns=["Task", "Measure", *_VALUE, "Against simpler models"])
    return Table("Main results", table, f"Brackets hold 95% intervals. {TIES}", _abstract_cells)


def _limits(study: Study) -> list[Block]:
    limits = warnings_of(study)
    if not study.external:
        limits.append(design_of(study).limit)
    limits.append("Outcomes come from the records, so an event that they lack is missed.")
    for task, entry in study.tasks.items():
        score, calibrators = verdict_text(study, task).verdict.score, study.model(task).calibrators
        some_codes = "That holds for some codes." if len(calibrators) > 1 else ""
        reasons = dict.fromkeys(sentences(fit.reason, some_codes) for fit in calibrators if fit.reason)
        if task_limits := sentences(*entry.task.caveats, score.reason or score.caution, *reasons):
            limits.append(f"{entry.task.title}. {task_limits}")
    return [*map(Text, limits), for_authors("Other limits, and their effect on bias and on generalisability.")]


def _probast_domains() -> Table:
    evidence = {
        "Participants and data": "Items 5, 6, 7 and 20",
        "Predictors": "Items 9 and 11",
        "Outcome": "Items 8 and 26",
        "Analysis": "Items 10 to 16, 21 and 23",
    }
    table = pd.DataFrame({"Domain": list(evidence), "Evidence": list(evidence.values()), "Appraiser's judgement": ""})
    return Table("PROBAST+AI domains", table, "A report cannot judge its own risk of bias, so that column is empty.")


def study_tables(study: Study) -> dict[str, Callable[[], list[Block]]]:
    """The tables that the report has and the pages have not, by topic."""
    return {
        "Main results": lambda: [_abstract(study)],
        "Methods": lambda: [
            block for part in methods(study).parts for block in part.blocks if isinstance(block, Table)
        ],
        "Patients and events": lambda: [events(study)],
        "Settings": lambda: specification(study),
    }


def chapters(study: Study) -> list[Chapter]:
    work = "External validation" if study.external else f"Development and {design_of(study).name}"
    if study.repeats > 1:
        work += ","  # after "repeated twice"
    titles = "; ".join(entry.task.title for entry in study.tasks.values())
    preface: list[Block] = [
        *cautions(warnings_of(study)),
        Text(
            f"The study was made on {day(pd.Timestamp(study.manifest.created))}. Numbers in the headings are the "
            "items of the TRIPOD+AI checklist. Dashed boxes mark what cannot be computed. "
            f"The report holds no patient's records. {masking_note(study.masked)}",
            "note",
        ),
    ]
    packages = ", ".join(f"{name} {version}" for name, version in study.origin.manifest.packages.items())
    use = (
        "HeartGraph is research software, not a medical device. It needs coded hospital records, and marks a score "
        "that rests on almost no data or on mostly unknown codes."
    )
    background = for_authors("The clinical context, intended use and users, and known inequalities.")
    introduction = [
        Chapter("Background", [background], item=3),
        Chapter("Objectives", [Text(f"{work} of the models, and their comparison on identical patients.")], item=4),
    ]
    openness: list[Block] = [
        Text(f"Trained with {packages}."),
        for_authors("Funding, conflicts of interest, protocol, registration, and how to obtain the data and the code."),
    ]
    interpretation = for_authors("What the results mean, with fairness and earlier studies in view.")
    discussion = [
        Chapter("Interpretation", [interpretation], item=25),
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
        Chapter("Risk of bias", [_probast_domains()]),
    ]
