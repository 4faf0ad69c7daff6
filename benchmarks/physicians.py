"""The default models against SUPPORT's own physicians, on its heart-failure patients:
`python -m benchmarks.physicians FILE`.

`FILE` is the published support2.csv. It may be gzipped.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.bench import table
from engine import api
from engine.analysis.compared_models import compared_models
from engine.analysis.held_out import held_out
from engine.analysis.view import View
from engine.research.section import sample_size
from engine.study.reader import Study
from engine.wording import written

MAPPING = Path(__file__).parents[1] / "docs" / "registry-examples" / "support2.toml"
DAYS = 180
OUTSIDE = {"Physicians": "prg6m", "SUPPORT model": "surv6m"}
"""The columns that hold a chance of surviving six months."""


def study_with_estimates(file: Path, folder: Path, **options: object) -> Study:
    """Train on the patients who have a physician's estimate, since a paired comparison needs one for every test row."""
    mapping = folder / "mapping.toml"
    mapping.write_text(MAPPING.read_text("utf-8").replace("[registry]", '[registry]\nskip = { prg6m = "" }'), "utf-8")
    study = api.train(file, folder / "study", None, overwrite=False, mapping=mapping, **options)
    patients = pd.read_csv(file).dropna(subset="prg6m")
    for name, column in OUTSIDE.items():
        risks = pd.DataFrame({"subject_id": patients["sno"], "risk": 1 - patients[column]})
        api.add_scores(study, risks, name, days=DAYS)
    return study


def comparison(study: Study) -> str:
    task = study.horizons("survival")[DAYS]
    compared, rows = compared_models(study, task), []
    for model, title in compared.titles.items():
        scores, gaps = compared.scores(model), compared.scores(model, minus="blend")
        figures = [(written(scores[metric]), written(gaps[metric], "+.3f")) for metric in ("auroc", "brier")]
        rows.append([title, *(cell for score, gap in figures for cell in (score, "" if model == "blend" else gap))])
    headings = ["Model", "AUROC", "Less the blend's", "Brier score", "Less the blend's"]
    return f"Death within {DAYS} days. {sample_size(held_out(study, View(task)))}\n\n{table(headings, rows)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--jobs", type=int)
    options = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as folder:
        print(comparison(study_with_estimates(options.pop("file"), Path(folder), **options)))


if __name__ == "__main__":
    main()
