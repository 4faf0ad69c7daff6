"""The morning's command against `inspect` on the same export: `python -m benchmarks.morning FOLDER`.

The hospital has 50,000 patients and about 600 beds. The study has the default models for the manual's two tasks, and
is trained on another hospital. Start-up is the same command on a hospital of 400. FOLDER keeps all three for next time.
"""

import argparse
from pathlib import Path

from benchmarks.measuring import HEARTGRAPH, cost
from engine import api

TODAY, TASKS = "2026-06-05", ["ward-round", "death-or-readmission"]


def hospital(folder: Path, patients: int, seed: int) -> Path:
    if not (place := folder / f"hospital-{patients}-{seed}").exists():
        api.simulate(place, patients, shape="hospital", today=TODAY, years=2.25, seed=seed)
    return place / "export"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--patients", type=int, default=50_000)
    options = parser.parse_args()
    folder, study = options.folder, options.folder / "study"
    if not study.exists():
        api.train(hospital(folder, 3000, seed=1), study, task=TASKS)
    small, large = (hospital(folder, patients, seed=2) for patients in (400, options.patients))

    def morning(export: Path) -> list[str | Path]:
        """Each hospital has a list of its own, since a morning is compared with the list that it replaces."""
        ward = folder / f"ward-of-{export.parent.name}"
        return [*HEARTGRAPH, "predict", study, export, "--as-of", TODAY, "--out", f"{ward}.csv", "--browse", ward]

    cost(morning(large), show=True)  # this fills the cache of text vectors
    costs = {
        "inspect": cost([*HEARTGRAPH, "inspect", large]),
        "start-up": cost(morning(small)),
        "predict": cost(morning(large)),
    }
    for name, each in costs.items():
        print(f"{name:10}{each}")
    ratio = (costs["predict"].seconds - costs["start-up"].seconds) / costs["inspect"].seconds
    print(f"Past its start-up, predict takes {ratio:.2f} times as long as inspect.")


if __name__ == "__main__":
    main()
