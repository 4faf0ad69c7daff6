"""The morning's command against `inspect` on the same export: `python -m benchmarks.morning FOLDER`.

The hospital has 50,000 patients and about 600 beds. The study has the default models for the manual's two tasks, and
is trained on another hospital. A second study has `home-round` too. Start-up is the same command on a hospital of 400.
FOLDER keeps the hospitals and the studies for next time.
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
    parser.add_argument("--training-patients", type=int, default=3000)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    folder, jobs = options.folder, {"jobs": options.jobs} if options.jobs else {}
    for study, tasks in {"study": TASKS, "at-home": [*TASKS, "home-round"]}.items():
        if not (folder / study).exists():
            api.train(hospital(folder, options.training_patients, seed=1), folder / study, task=tasks, **jobs)
    small, large = (hospital(folder, patients, seed=2) for patients in (400, options.patients))

    def morning(export: Path, study: str = "study") -> list[str | Path]:
        """Each hospital has a list of its own, since a morning is compared with the list that it replaces."""
        ward = folder / f"{study}-list-of-{export.parent.name}"
        flags = [
            "--as-of",
            TODAY,
            "--out",
            f"{ward}.csv",
            "--browse",
            str(ward),
            *[f"--jobs={n}" for n in jobs.values()],
        ]
        return [*HEARTGRAPH, "predict", folder / study, export, *flags]

    for study in "study", "at-home":
        cost(morning(large, study), show=True)  # this fills the cache of text vectors
    costs = {
        "inspect": cost([*HEARTGRAPH, "inspect", large]),
        "start-up": cost(morning(small)),
        "predict": (without := cost(morning(large))),
        "at home": (at_home := cost(morning(large, "at-home"))),
    }
    for name, measured in costs.items():
        print(f"{name:10}{measured} {measured.cpu_seconds:7.1f} CPU s")
    ratio = (without.seconds - costs["start-up"].seconds) / costs["inspect"].seconds
    print(f"Past its start-up, predict takes {ratio:.2f} times as long as inspect.")
    print(
        f"With home-round it takes {at_home.seconds / without.seconds:.2f} times as long as without, and "
        f"{at_home.cpu_seconds / without.cpu_seconds:.2f} times the CPU seconds."
    )


if __name__ == "__main__":
    main()
