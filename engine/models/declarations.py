"""HeartGraph's own models. `pyproject.toml` gives each its name, as a plug-in's would."""

from dataclasses import replace
from functools import partial
from typing import Any

from engine.config import PAPER_GRID, PRESETS, DRRSettings, FitSettings, SeqGNNSettings, Settings
from engine.config.networks import (
    EARLY_STOPPED,
    RIVAL_GRID,
    AdaCareSettings,
    DipoleSettings,
    HiTANetSettings,
    LowRankSettings,
    StageNetSettings,
    drr_preset,
)
from engine.config.registry import Declaration
from engine.config.tasks import Task

_ALL = "Diagnoses, procedures, drugs, labs, vital signs, age, sex, and how the stay began and ended"
_DIAGNOSES = "Diagnosis codes only"


def _seqgnn_preset(settings: Settings, task: Task) -> dict[str, Any]:
    if preset := settings.preset or task.preset:
        return PRESETS[preset]
    return EARLY_STOPPED if settings.protocol == "paper" or not task.binary else {}


SEQGNN = Declaration(
    title="SeqGNN",
    phrase="the graph network SeqGNN",
    inputs=_ALL,
    model="engine.models.seqgnn:SeqGNN",
    hazards=True,
    settings=SeqGNNSettings,
    grid=PAPER_GRID,
    preset=_seqgnn_preset,
)
DRR = Declaration(
    title="DRR",
    phrase="the graph network DRR",
    inputs=_DIAGNOSES,
    model="engine.models.drr:DRR",
    serves=lambda task: not task.before_discharge,  # a stay has no diagnoses until then
    settings=DRRSettings,
    grid={"hidden": [32, 64, 256], "mask_rate": [0.0, 0.1, 0.3, 0.6], "fusion": [True, False]},
    preset=lambda settings, task: drr_preset("drr", task.binary) if settings.protocol == "paper" else {},
)
CHET = replace(
    DRR,
    title="Chet",
    phrase="the graph network Chet",
    model="engine.models.drr:Chet",
    table="drr",
    grid={"hidden": [32, 64, 256], "dropout": [0.0, 0.3, 0.45]},
    preset=lambda settings, task: drr_preset("chet", task.binary) if settings.protocol == "paper" else {},
)
RETAIN = Declaration(
    title="RETAIN",
    phrase="the network RETAIN",
    inputs=_ALL,
    model="engine.models.retain:Retain",
    hazards=True,
    settings=FitSettings,
)


def _rival(title: str, settings: type[FitSettings]) -> Declaration:
    model = f"engine.models.rivals.{title.lower()}:{title}"
    return Declaration(
        title=title,
        phrase=f"the network {title}",
        inputs=_ALL,
        model=model,
        hazards=True,
        settings=settings,
        grid=RIVAL_GRID,
    )


STAGENET, ADACARE = _rival("StageNet", StageNetSettings), _rival("AdaCare", AdaCareSettings)
DIPOLE, HITANET = _rival("Dipole", DipoleSettings), _rival("HiTANet", HiTANetSettings)

# They fit one model for each output, which thousands of codes would make too slow.
_tabular = partial(Declaration, inputs=_ALL, serves=lambda task: not task.ranked, hazards=True)
LIGHTGBM = _tabular(title="LightGBM", model="engine.models.boosting:LightGBM", complexity=4)
LOGISTIC = _tabular(
    title="Logistic regression", phrase="logistic regression", model="engine.models.ridge:Logistic", complexity=3
)
COX = _tabular(
    title="Cox regression",
    phrase="Cox regression",
    model="engine.models.cox:Cox",
    serves=lambda task: bool(task.horizons),
    complexity=3,
)
_bedside = partial(Declaration, complexity=2, bedside=True, hazards=True)
LACE = _bedside(
    title="LACE",
    phrase="the LACE index",
    inputs="Length of stay, urgency, comorbidities and recent emergency visits",
    model="engine.models.lace:Lace",
    serves=lambda task: task.from_file or (task.counts_return and not task.before_discharge),
)
NEWS2 = _bedside(
    title="NEWS2",
    phrase="the early warning score NEWS2",
    inputs="The latest vital signs, use of oxygen and level of consciousness",
    model="engine.models.news2:News2",
    serves=lambda task: task.binary and (task.from_file or task.before_discharge),
)
MAGGIC = _bedside(
    title="MAGGIC",
    phrase="the MAGGIC score",
    inputs="Age, sex, ejection fraction, NYHA class, systolic pressure, body mass index, creatinine, smoking, "
    "diabetes, COPD, the duration of heart failure, beta blockers, and ACE inhibitors or ARBs",
    model="engine.models.maggic:Maggic",
    serves=lambda task: task.binary and not task.before_discharge,
)
REPEAT = Declaration(
    title="Repeating earlier codes",
    phrase="repeating earlier diagnoses",
    inputs=_DIAGNOSES,
    model="engine.models.rates:Repeat",
    serves=lambda task: task.coded,
    complexity=1,
)
PREVALENCE = Declaration(
    title="Prevalence",
    phrase="giving everyone the average",
    inputs="Nothing about the patient",
    model="engine.models.rates:Prevalence",
    hazards=True,
    complexity=0,
)
LOW_RANK = Declaration(
    title="Low-rank logistic regression",
    phrase="low-rank logistic regression",
    inputs=_ALL,
    model="engine.models.low_rank:LowRank",
    serves=lambda task: task.ranked,
    settings=LowRankSettings,
    grid={"rank": [8, 16, 64], "shrinkage": [10.0, 40.0, 160.0]},
    complexity=3,
)
CODE_BLEND = Declaration(
    title="Code blend",
    phrase="a blend of low-rank logistic regression and repeating earlier diagnoses",
    inputs=_ALL,
    serves=lambda task: task.ranked,
    parts=("low-rank", "repeat"),
)
BLEND = _tabular(
    title="Blend",
    phrase="a blend of SeqGNN, LightGBM and logistic regression",
    parts=("seqgnn", "lightgbm", "logistic"),
)
