"""What the lead's band holds, and how well its risks are calibrated.

`python -m benchmarks.bands simulated`: for fresh simulated patients, how often it holds their true risk, and the risk
from a study of other patients.
`python -m benchmarks.bands real DATA LABELS`: two studies each learn from half of the training patients. How often does
one's band hold the other's risk for the test patients? An exact 90% band would do so three times in four.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from engine import api
from engine.evaluation.band import Band
from engine.evaluation.estimate import Estimate
from engine.evaluation.uncertainty import band_coverage
from engine.simulator import read_true_risks
from engine.sources import read_labels
from engine.wording import written


def _report(name: str, held: dict[str, Estimate], summary: dict[str, Estimate], band: Band) -> None:
    print(
        f"{name:26} holds {written(held['coverage'], '.0%')}, mean width {written(held['width'], '.3f')}, "
        f"factor {band.inflation:.1f}, "
        f"calibration slope {written(summary['slope'], '.2f')}, AUROC {written(summary['auroc'], '.3f')}"
    )


def simulated(folder: Path, patients: int, options: dict[str, Any]) -> None:
    for name, seed in ("first", 7), ("fresh", 8), ("second", 9):
        api.simulate(folder / name, patients, seed=seed)
    studies = [api.train(folder / name, folder / f"{name}-study", **options) for name in ("first", "second")]
    ours, theirs = (
        api.predict(study, folder / "fresh", model=options["model"], jobs=options["jobs"]) for study in studies
    )
    truth, keys = read_true_risks(folder / "fresh"), ["task", "hadm_id"]
    assert truth is not None
    rows = ours.table[ours.table["in_population"]].merge(truth[[*keys, "true_risk"]])
    rows = rows.merge(theirs.table[keys].assign(other_risk=theirs.table["risk"]))
    for (task, model), summary in ours.validation.items():
        for target in "other_risk", "true_risk":
            held = band_coverage(*(rows.loc[rows["task"] == task, c] for c in ("low", "high", target, "subject_id")))
            _report(f"{task}, {target}", held, summary, studies[0].model(task, model).band)


def real(folder: Path, data: Path, labels: Path, options: dict[str, Any]) -> None:
    """Splits go by id, so the two studies have the same test patients."""
    table = read_labels(labels)
    everyone = api.train(data, folder / "everyone", labels=labels, model="prevalence", jobs=options["jobs"])
    (rows,) = map(everyone.rows, everyone.tasks)
    tested = table["subject_id"].isin(everyone.stays["subject_id"].iloc[rows.loc[rows["split"] == "test", "stay"]])
    patient, ids = pd.factorize(table["subject_id"])
    half = np.random.default_rng(0).permutation(len(ids))[patient] % 2
    studies = []
    for number in 0, 1:
        chosen = table[tested | (half == number)]
        chosen = chosen.drop(columns="label").assign(boolean_value=chosen["label"].astype("boolean"))
        chosen.to_parquet(folder / "outcome.parquet")
        studies.append(api.train(data, folder / f"half-{number}", labels=folder / "outcome.parquet", **options))
    scores = [study.scores("outcome").take(study.held_out("outcome")) for study in studies]
    stays = studies[0].rows("outcome")["stay"].iloc[studies[0].held_out("outcome")]
    for number, study in enumerate(studies):
        ours, theirs = scores[number], scores[1 - number]
        held = band_coverage(ours.low, ours.high, theirs.risk, study.timeline.patient[stays])
        _report(f"half {number + 1}", held, study.model("outcome").summary, study.model("outcome").band)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=["simulated", "real"])
    parser.add_argument("paths", nargs="*", type=Path, metavar="DATA LABELS")
    parser.add_argument("--patients", type=int, default=4000, help="simulated patients, in each of the two cohorts")
    parser.add_argument("--model", default="blend")
    parser.add_argument("--text-model")
    parser.add_argument("--jobs", type=int)
    chosen = parser.parse_args()
    if len(chosen.paths) != 2 * (chosen.kind == "real"):
        parser.error("`real` takes DATA and LABELS, and `simulated` takes neither")
    options = {"model": chosen.model, "jobs": chosen.jobs, "text_model": chosen.text_model}
    with tempfile.TemporaryDirectory() as folder:
        if chosen.kind == "real":
            real(Path(folder), chosen.paths[0], chosen.paths[1], options)
        else:
            simulated(Path(folder), chosen.patients, options)


if __name__ == "__main__":
    main()
