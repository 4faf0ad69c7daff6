"""Accuracy and time against PyHealth, on the same rows: `python -m benchmarks.peer DATA PYTHON`.

`DATA` is diabetes130, and `PYTHON` an interpreter that has PyHealth. HeartGraph trains its default blend; PyHealth's
models then train on that study's rows, one to a core, and their scores are added to it.
"""

import argparse
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.bench import shown, table
from benchmarks.measuring import HEARTGRAPH, cost
from engine import api
from engine.analysis.compared_models import compared_models
from engine.study.reader import Study

TASK, PEERS = "readmitted_30d", ["RETAIN", "XGBoost"]


def run_peers(python: Path, study: Study, models: list[str], folder: Path) -> None:
    rows, script = api.rows(study, folder / "rows")[TASK], Path(__file__).with_name("pyhealth_models.py")
    environment = os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "TQDM_DISABLE": "1"}

    def run(model: str) -> None:
        command = [str(part) for part in (python, "-I", script, rows, folder, model)]
        subprocess.run(command, check=True, env=environment, stdout=subprocess.DEVNULL)

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        list(threads.map(run, models))


def comparison(study: Study, seconds: dict[str, float]) -> str:
    every, lead = compared_models(study, TASK), study.task(TASK).lead
    seconds = seconds | {name: own.seconds / len(own.seeds) for name, own in study.task(TASK).models.items()}
    rows = [
        [
            title,
            *(shown(every.scores(model)[metric]) for metric in ("auroc", "auprc")),
            shown(every.scores(model, lead)["auroc"], "+.4f") * (model != lead),
            f"{seconds[model]:.1f}",
        ]
        for model, title in every.titles.items()
    ]
    return table(["Model", "AUROC", "AUPRC", f"AUROC minus {lead}'s", "Seconds to fit one, on one core"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("python", type=Path)
    parser.add_argument("--peers", nargs="+", default=PEERS, help="also RNN or Transformer")
    parser.add_argument("--members", type=int, default=10)
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder, models = Path(temporary), [f"--model={model}" for model in ("blend", "seqgnn", "lightgbm")]
        options = ["--labels", chosen.data / f"{TASK}.parquet", "--members", chosen.members, "--device", "cpu", *models]
        whole = cost([*HEARTGRAPH, "train", chosen.data, "--out", folder / "study", *options])
        print(f"The whole study, from records to explanations: {whole}", flush=True)
        study = Study(folder / "study")
        run_peers(chosen.python, study, chosen.peers, folder)
        for model in chosen.peers:
            api.add_scores(study, folder / f"{model}.csv", f"PyHealth {model}")
        spent = {f"PyHealth {m} (outside)": float((folder / f"{m}.seconds").read_text()) for m in chosen.peers}
        print(comparison(study, spent))


if __name__ == "__main__":
    main()
