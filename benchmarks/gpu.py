"""A GPU against stock PyG, and against the cores beside it: `python -m benchmarks.gpu`. It needs no network.

It simulates patients of the paper's shape, reads them without text vectors, and prints each row as it is measured.
`--rows epochs study` picks some. `--tiny` only shows that the script works, and needs no GPU.
"""

import argparse
import tempfile
from functools import cache
from pathlib import Path

import torch
from joblib import cpu_count

from benchmarks.epochs import BATCH, PATIENTS, every_stay, our_step, stock_steps
from benchmarks.measuring import HEARTGRAPH, cost
from engine import api
from engine.config import PRESETS

ROWS = ("epochs", "study", "large", "search")
MEMBERS = 10
_TINY = """members = 2
epochs = 2
task = "readmission"
[search.grid]
dim = [4, 8]
"""


@cache
def simulated(folder: Path, patients: int) -> Path:
    api.simulate(folder / f"data-{patients}", patients, shape="paper")
    return folder / f"data-{patients}"


def epochs(data: Path, gpu: str, tiny: bool) -> None:
    examples = every_stay(api.train(data, data.with_name("graph"), model="prevalence", text_model="none", jobs=1))
    steps = (examples.patients.max() + 1) / BATCH
    for name, preset in PRESETS.items():
        arguments = examples, preset | ({"dim": 4, "hidden": 8, "output": 8} if tiny else {}), gpu, 1 if tiny else 8
        stock, members = stock_steps(*arguments)[0] * steps, 2 if tiny else MEMBERS
        alone, together = (our_step(*arguments, count) * steps for count in (1, members))
        print(
            f"An epoch of the {name} preset: one PyG graph a stay {stock:.3f} s, ours {alone:.3f} s "
            f"({stock / alone:.1f}x), and {together:.3f} s for each of {members} members ({stock / together:.1f}x)",
            flush=True,
        )
    torch.cuda.empty_cache()


def against_cores(title: str, gpu: str, command: str, data: Path, *options: object) -> None:
    """The GPU's time is printed first, since the cores may take many minutes."""
    whole = [*HEARTGRAPH, command, data, "--text-model", "none", "--overwrite", *options]
    on_gpu = cost([*whole, "--out", data.with_name(f"{command}-gpu"), "--device", gpu])
    print(f"{title}, on {gpu}: {on_gpu}", flush=True)
    on_cores = cost([*whole, "--out", data.with_name(f"{command}-cores"), "--device", "cpu"])
    print(f"{title}, on {cpu_count()} cores: {on_cores} ({on_cores.seconds / on_gpu.seconds:.1f}x)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--tiny", action="store_true")
    chosen, gpu = parser.parse_args(), "cuda:0" if torch.cuda.is_available() else "cpu"
    if gpu == "cpu" and not chosen.tiny:
        raise SystemExit("PyTorch sees no GPU. --tiny runs without one.")
    print(f"PyTorch {torch.__version__} on {'the CPU' if gpu == 'cpu' else torch.cuda.get_device_name(gpu)}")
    usual, large = (150, 200) if chosen.tiny else (PATIENTS, 100_000)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "settings.toml").write_text(_TINY if chosen.tiny else "")
        config = "--config", folder / "settings.toml"
        if "epochs" in chosen.rows:
            epochs(simulated(folder, usual), gpu, chosen.tiny)
        for row, patients in ("study", usual), ("large", large):
            if row in chosen.rows:
                against_cores(f"`train` on {patients:,} patients", gpu, "train", simulated(folder, patients), *config)
        if "search" in chosen.rows:
            against_cores("`search`", gpu, "search", simulated(folder, usual), "--task", "heart-failure", *config)


if __name__ == "__main__":
    main()
