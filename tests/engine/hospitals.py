"""A study of one simulated hospital, and two more hospitals scored by it: a steady one, and one that drifts."""

from engine import api

TASK = "readmission"
HOSPITAL = {"shape": "hospital", "today": "2026-06-05", "years": 1}
DRIFT = {"drift": {"readmission": 3, "glucose": 1.3}, "drift_from": "2025-12-01"}


def make_hospitals(at):
    api.simulate(at / "home", 900, seed=1, as_of="2026-02-01", **HOSPITAL)
    options = {"task": TASK, "population": "all", "members": 1, "text_model": "none", "jobs": 1}
    study = api.train(at / "home", at / "study", model=["logistic", "prevalence"], **options)
    for seed, (name, drift) in enumerate({"steady": {}, "drifted": DRIFT}.items(), 2):
        api.simulate(at / name, 1000, seed=seed, **HOSPITAL, **drift)
        api.predict(study, at / name, browse=at / f"{name}-scored", jobs=1)
