"""What learning from every adult gains for the heart-failure patients of SUPPORT, and what it costs.

`python -m benchmarks.population SUPPORT2_FOLDER`. Both studies test on the same rows, in three folds.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from engine import api
from engine.wording import written

MAPPING = Path(__file__).parents[1] / "docs" / "registry-examples" / "support2.toml"
TASK = {"death": {"at": "discharge", "outcome": "death", "days": 180}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--members", type=int, default=10)
    options = parser.parse_args()
    for whom in "population", "all":
        with TemporaryDirectory() as folder:
            started = time.process_time()
            study = api.train(
                options.data,
                Path(folder, "study"),
                mapping=MAPPING,
                define=TASK,
                learn_from=whom,
                folds=3,
                members=options.members,
                text_model="none",
                jobs=1,
            )
            print(
                f"learn_from = {whom}: {time.process_time() - started:.0f} CPU seconds, {study.task('death').auxiliary}"
            )
            for name, model in study.task("death").models.items():
                auroc, ratio = (written(model.summary[metric]) for metric in ("auroc", "observed_expected"))
                print(f"  {name:<12} AUROC {auroc}  observed / expected {ratio}")


if __name__ == "__main__":
    main()
