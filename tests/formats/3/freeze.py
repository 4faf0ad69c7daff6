"""How the studies beside this file were made. It is for release 0.3.0, which stores format 3."""

import shutil
import tempfile
from pathlib import Path

import pandas as pd

from engine import api
from tests.engine.registries import write_registry

TODAY = "2027-01-02T07:00"
SMALL = {"members": 3, "epochs": 3, "jobs": 1, "device": "cpu", "text_model": "none", "max_visits": 2}
NARROW = {
    "seqgnn": {"dim": 4, "value_dim": 4, "course_dim": 4, "hidden": 8, "output": 8, "decoder_width": 4},
    "drr": {"code_dim": 4, "graph_dim": 4, "attention_dim": 4, "hidden": 8, "channels": 2},
}
COMPETING = {"back": {"at": "discharge", "outcome": "unplanned-readmission", "days": [30, 90]}}


def freeze(at):
    hospital, small = {"shape": "hospital", "years": 2, "today": TODAY}, SMALL | NARROW
    api.simulate(at / "records", 150, seed=3, **hospital)
    api.simulate(at / "new-records", 20, seed=4, **hospital)

    tasks = ["mortality", "home-round", "back", "next-diagnoses"]
    api.train(at / "records", at / "trained", tasks=tasks, define=COMPETING, without=["sodium"], **small)
    experiment = small | {"task": "mortality", "epochs": 1}
    api.search(at / "records", at / "trained", grid={"dim": [4, 8]}, **experiment)
    api.ablate(at / "records", at / "trained", seeds=2, text=[], without=["lab"], **experiment)
    api.share(at / "trained", at / "shared")
    for name in "trained", "shared":
        api.predict(at / name, at / "new-records", at / f"{name}.parquet", allow_mismatch=True, jobs=1)
    api.predict(at / "trained", at / "records", as_of=TODAY, browse=at / "morning", task="home-round", jobs=1)

    folds = api.train(write_registry(at / "registry", 300, seed=1), at / "folds", folds=2, **small)
    rows = folds.followed_rows("survival@90")
    api.add_scores(folds, pd.DataFrame({"row": rows, "points": rows % 7, "days": 90}), "Vendor")
    api.predict(folds, write_registry(at / "new-registry", 20, seed=2), at / "folds.parquet", allow_mismatch=True)
    api.exhibits(folds, unmasked=True)["survival-90/comparison/scores"].frame.to_parquet(at / "comparison.parquet")
    for records in "records", "registry":
        shutil.rmtree(at / records)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        freeze(Path(folder))
        shutil.make_archive(str(Path(__file__).with_name("studies")), "xztar", folder, owner="root", group="root")
