"""How often the Monitoring page names a change in simulated hospitals, with and without one.

`python -m benchmarks.monitoring`. Each round trains a study on one hospital and scores three fresh ones with it.
"""

import argparse
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from engine import api

TASK, PATIENTS = "readmission", 2000
HOSPITAL: dict[str, Any] = {"shape": "hospital", "today": "2026-06-05", "years": 2}
DRIFT_FROM = "2025-11-01"  # six closed months before the end
# Glucose enters no risk, so the two changes of a hospital do not touch each other.
DRIFTS = [{}, {"readmission": 1.5, "glucose": 1.1}, {"readmission": 2, "glucose": 1.2}]


def one_round(folder: Path, seed: int, found: list[Counter[str]]) -> None:
    api.simulate(folder / "home", PATIENTS, seed=seed, **HOSPITAL)
    options: dict[str, Any] = {"task": TASK, "model": "logistic", "population": "all", "text_model": "none"}
    study = api.train(folder / "home", folder / "study", members=2, jobs=1, **options)
    for number, (drift, counts) in enumerate(zip(DRIFTS, found, strict=True), 1):
        dated = {"drift": drift, "drift_from": DRIFT_FROM} if drift else {}
        api.simulate(folder / f"data{number}", PATIENTS, seed=seed + number, **HOSPITAL, **dated)
        api.predict(study, folder / f"data{number}", browse=folder / f"scored{number}", jobs=1)
        seen = api.monitor(folder / f"scored{number}", TASK)
        glucose = seen.inputs["name"] == "Glucose"
        named = {"level": seen.level, "ranking": seen.ranking, "glucose": glucose.any(), "others": (~glucose).any()}
        counts.update({name: int(bool(change)) for name, change in named.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    found = [Counter[str]() for _ in DRIFTS]
    for done in range(1, parser.parse_args().rounds + 1):
        with TemporaryDirectory() as folder:
            one_round(Path(folder), 100 * done, found)
        for drift, counts in zip(DRIFTS, found, strict=True):
            print(f"Of {done} with {drift or 'no change'}: {dict(counts)}", flush=True)


if __name__ == "__main__":
    main()
