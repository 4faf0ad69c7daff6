"""Run one grid by successive halving and exhaustively, and compare: `python -m benchmarks.halving`.

Halving has its default settings. The networks are narrow, so that the whole takes a few minutes on one core.
Times are CPU seconds for the whole search, reading the records included.
"""

import tempfile
import time
from pathlib import Path
from typing import Any

from engine import api
from engine.experiments.search.trials import Search

PATIENTS, TASK, TARGET = 2500, "heart-failure", 1 / 5
GRID = {
    "encoder": ["gcn", "gat", "rgcn", "gin"],
    "decoder": ["gru", "lstm", "transformer"],
    "encoder_layers": [1, 3, 5],
    "decoder_layers": [1, 3],
}
NARROW = {"hidden": 16, "output": 16, "decoder_width": 16, "text_dim": 8, "value_dim": 8, "batch_size": 128}


def timed(folder: Path, **options: Any) -> tuple[Search, float]:
    started = time.process_time()
    (search,) = api.search(folder / "data", folder / "study", task=TASK, fixed=NARROW, device="cpu", jobs=1, **options)
    return search, time.process_time() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        api.simulate(folder / "data", PATIENTS, seed=0)
        timed(folder, grid={"dim": [8]}, epochs=1)  # so that neither side pays for imports and text vectors
        halving, quick = timed(folder, grid=GRID)
        exhaustive, slow = timed(folder, grid=GRID, exhaustive=True)
    assert halving.best and exhaustive.best and exhaustive.best.noise
    trials = exhaustive.trials()
    place = trials["candidate"].tolist().index(halving.best.candidate)
    pick, ratio = trials.iloc[place], quick / slow
    print(f"{len(trials)} trials on {TASK}, {PATIENTS:,} simulated patients")
    print(f"Exhaustive: {slow:.0f} s. Best MMA {exhaustive.best.score:.3f}, standard error {exhaustive.best.noise:.3f}")
    print(f"Halving: {quick:.0f} s. Its pick has MMA {pick['score']:.3f}, and is number {place + 1} of {len(trials)}")
    print(f"Time ratio: {ratio:.2f} (at most {TARGET:.2f}: {'yes' if ratio <= TARGET else 'NO'})")
    print(f"Within noise of the best: {'yes' if pick['near'] else 'NO'} ({trials['near'].sum()} trials are)")


if __name__ == "__main__":
    main()
