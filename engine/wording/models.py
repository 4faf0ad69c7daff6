"""What the pages say of each model."""

from typing import NamedTuple

from engine.wording.plain import MODELS, described


class About(NamedTuple):
    title: str
    phrase: str
    inputs: str
    complexity: int | None
    parts: tuple[str, ...] = ()


def about(model: str) -> About:
    inputs = dict.fromkeys(["drr", "chet", "repeat"], "Diagnosis codes only") | {
        "lace": "Length of stay, urgency, comorbidities and recent emergency admissions",
        "prevalence": "Nothing about the patient",
    }
    everything = "Diagnoses, procedures, drugs, labs, age, sex, and how the stay began and ended"
    complexity = {"prevalence": 0, "repeat": 1, "lace": 2, "logistic": 3, "lightgbm": 4}
    return About(MODELS[model], described(model), inputs.get(model, everything), complexity.get(model))  # type: ignore
