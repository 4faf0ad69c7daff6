"""The one list of research pages and their sections. The dashboard, the report, the export and notebooks follow it."""

from dataclasses import dataclass
from operator import attrgetter

from engine.analysis.view import has_parts
from engine.config.tasks import Task
from engine.research import (
    calibration_page,
    cohort_page,
    comparison_page,
    many_outputs,
    members,
    survival,
    uncertainty_page,
)
from engine.research.at_home import by_day_at_home
from engine.research.discrimination import discrimination, patients_apart
from engine.research.embedding_page import embedding_map
from engine.research.monitoring import monitoring
from engine.research.predictors_page import predictors_section
from engine.research.section import Section
from engine.research.spread import across_fits
from engine.research.subgroups import by_day_of_stay, subgroups
from engine.research.table_one import baseline
from engine.research.threshold import at_threshold
from engine.study.reader import Study


@dataclass(frozen=True)
class Page:
    name: str
    """The page's address, and its folder in an export."""
    title: str
    icon: str
    """A name from Material Symbols."""
    sections: list[Section]
    about: str = ""
    """The line under the title. By default that says whom the figures were measured on."""
    published: bool = True
    each_horizon: bool = False
    """Whether a report and an export repeat it for a task's shorter horizons."""

    def sections_on(self, study: Study, task: str) -> list[Section]:
        """The sections to publish about a task or a shorter horizon, without those about the whole study."""
        sections = [section for section in self.sections if section.controls and section.suits(study, task)]
        if task in study.tasks:
            return sections
        return [section for section in sections if self.each_horizon and section is not BY_HORIZON]


def _any(task: Task) -> bool:
    return True


_binary, _subtypes, _ranked = attrgetter("binary"), attrgetter("has_subtypes"), attrgetter("ranked")
_horizons = attrgetter("horizons")
BY_HORIZON = Section("By horizon", survival.by_horizon, ("task", "model"), _horizons, essential=True)

_COHORT = [
    Section("Flow", cohort_page.flow, ("task",), _any),
    Section("Data set", cohort_page.data_set, (), _any),
    Section("Table 1", baseline, ("task",), _any),
    Section("By heart-failure code", cohort_page.by_code, ("task",), needs=lambda study: not study.is_registry),
]
_PERFORMANCE = [
    Section("Subtypes", many_outputs.subtypes, ("task", "model", "part"), _subtypes, essential=True),
    Section("Recall and F1", many_outputs.next_diagnoses, ("task", "model"), _ranked, essential=True),
    Section("Discrimination", discrimination, ("task", "model", "output", "part"), essential=True),
    BY_HORIZON,
    Section("Curves by risk group", survival.curves_by_risk, ("task", "model"), _horizons, essential=True),
    Section("Spread", across_fits, ("task", "model"), _any, essential=True, needs=lambda study: study.pooled),
    Section("Onset and recurrence", patients_apart, fits=lambda task: task.about_heart_failure, essential=True),
    Section(
        "Known at admission",
        patients_apart,
        fits=lambda task: has_parts(task) and not task.about_heart_failure,
        essential=True,
    ),
    Section(
        "By day of stay", by_day_of_stay, ("task", "model", "part"), lambda task: task.at == "daily", essential=True
    ),
    Section("By day at home", by_day_at_home, ("task", "model"), attrgetter("at_home"), essential=True),
    Section("Threshold", at_threshold, ("task", "model", "output", "part", "threshold"), essential=True),
    Section("Ensemble size", members.ensemble_size),
    Section("Learning curves", members.learning_curves, ("task", "model"), _any),
]
_CALIBRATION = [
    Section("Subtypes", many_outputs.subtype_calibration, ("task", "model", "part"), _subtypes, essential=True),
    Section("Diagnoses", many_outputs.code_calibration, ("task", "model"), _ranked, essential=True),
    Section("Reliability", calibration_page.reliability, ("task", "model", "output", "part"), essential=True),
    Section("Methods", calibration_page.methods),
    Section("Subgroups", subgroups, ("task", "model", "output", "grouping")),
]
_MONITORING = [Section("Monitoring", monitoring, ("task", "model", "programme"), _binary)]
_UNCERTAINTY = [
    Section("By outcome", uncertainty_page.distributions, essential=True),
    Section("Entropy", uncertainty_page.entropy),
    Section("The band", uncertainty_page.band, ("task", "model", "output", "threshold")),
    Section("Deferral", uncertainty_page.deferral),
    Section("Conformal sets", uncertainty_page.conformal, ("task", "model", "output", "confidence")),
]
_COMPARISON = [
    Section("Paired differences", comparison_page.one_task, ("task", "reference", "part"), _any),
    Section(
        "Over repeats",
        comparison_page.over_repeats,
        ("task", "reference", "part"),
        _any,
        essential=True,
        needs=lambda study: study.repeats > 1,
    ),
    Section("Concordance", survival.concordance, ("task", "reference"), _horizons),
    Section("Every task", comparison_page.every_task, (), _any),
]

COHORT = Page("cohort", "Cohort", "filter_alt", _COHORT, "Who is in the study, and who was left out.")
PREDICTORS = Page(
    "predictors",
    "Predictors",
    "input",
    [Section("Predictors", predictors_section, ("task",), _any)],
    "What the models read, when it counts as known, and how much it weighs.",
)
PAGES = [
    COHORT,
    PREDICTORS,
    Page("performance", "Performance", "show_chart", _PERFORMANCE, each_horizon=True),
    Page("calibration", "Calibration", "straighten", _CALIBRATION, each_horizon=True),
    Page("monitoring", "Monitoring", "monitor_heart", _MONITORING),
    Page("uncertainty", "Uncertainty", "blur_on", _UNCERTAINTY),
    Page("comparison", "Model comparison", "leaderboard", _COMPARISON, each_horizon=True),
    Page(
        "embedding_map",
        "Embedding map",
        "scatter_plot",
        [Section("Embedding map", embedding_map, ("task",), _binary)],
        "How the network arranges held-out patients, before and after training.",
        published=False,  # it has a point for each patient
    ),
]
PUBLISHED = [page for page in PAGES if page.published]
