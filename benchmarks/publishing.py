"""`report` and `export` against another checkout, on one study: `python -m benchmarks.publishing STUDY --against DIR`.

The other checkout must be able to open the study. Without `--against`, only this one is timed.
"""

import argparse
import os
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measuring import HEARTGRAPH, cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("--against", type=Path, action="append", default=[])
    options = parser.parse_args()
    study, checkouts = options.study.resolve(), [Path(__file__).parents[1], *map(Path.resolve, options.against)]
    for command in "report", "export":
        seconds = []
        for checkout in checkouts:
            os.environ["PYTHONPATH"] = str(checkout)
            with TemporaryDirectory() as folder, chdir(checkout):
                spent = cost([*HEARTGRAPH, command, study, "--out", Path(folder, "out.html")])
            seconds.append(spent.seconds)
            print(f"{command} {spent}  this checkout takes {seconds[0] / spent.seconds:.2f} of {checkout}'s time")


if __name__ == "__main__":
    main()
