"""Tasks, which now carry their times, outcomes, population and protocol. Each keeps the codes that it had."""

from engine.study.migrations.step import Json

_UNLESS_SAID: Json = {
    "caveats": [], "at": "discharge", "hours": 0, "events": [], "codes": None, "next_stay": False, "population": None,
    "paper": None,
}  # fmt: skip
_RULES: dict[str, Json] = {
    "death": {"at": "admission", "hours": 24, "events": ["death-in-hospital"]},
    "return": {"events": ["readmission"]},
    "coded-within": {},
    "coded-next": {"next_stay": True},
    "file": {"at": "given"},
}
_ONLY_ICD: Json = {"snomed": [], "other": []}
_SEQGNN_PAPER_NEEDS = {"death": None, "return": "later-stay", "coded-within": "two-stays"}


def settings(old: Json) -> Json:
    return old | {"labels": [], "define": {}, "heart_failure_snomed": [], "heart_failure_other": []}


def declaration(old: Json, settings: Json) -> Json:
    old = {"days": None, "preset": None} | old  # a finished experiment left out its nulls
    rule = old["rule"]
    task = (
        _UNLESS_SAID | _RULES[rule] | {key: old[key] for key in ("name", "title", "event", "days", "outputs", "models")}
    )
    task["about_heart_failure"] = rule != "file" and "heart-failure" in old["name"]
    if old["outputs"] == "subtypes":  # which took no notice of the lists
        task["codes"] = {"icd9": ["428"], "icd10": ["I50"]} | _ONLY_ICD
    elif rule.startswith("coded") and old["outputs"] == "binary":
        task["codes"] = {"icd9": old["icd9"], "icd10": old["icd10"]} | _ONLY_ICD
    if settings["protocol"] == "paper":
        task["paper"] = {
            "name": "seqgnn" if rule in _SEQGNN_PAPER_NEEDS else "drr",
            "preset": old["preset"],
            "needs": _SEQGNN_PAPER_NEEDS.get(rule),
            "whole_stay": rule == "death",
        }
        task["at"] = "end" if rule == "death" else task["at"]
    elif rule in ("death", "return") and settings["population"] == "heart-failure":
        codes = {"icd9": settings["heart_failure_icd9"], "icd10": settings["heart_failure_icd10"]} | _ONLY_ICD
        task["population"] = {"condition": "heart failure", "codes": codes}
    return task
