"""A study's files: Parquet, safetensors and JSON, written atomically and readable by their owner alone."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import load_file, save

from engine.errors import StudyError
from engine.scratch import scratch

MANIFEST = "manifest.json"
ORIGIN = "origin"
ORIGIN_MANIFEST = f"{ORIGIN}/{MANIFEST}"
STAYS, CODES, EVENTS = (f"records/{table}.parquet" for table in ("stays", "codes", "events"))
ROSTER = "records/roster.parquet"
YESTERDAY = "records/yesterday.parquet"
ABSENCES = "records/absences.parquet"
CENSUS = "records/census.parquet"
KNOWN_CODES, LEVELS, TOKENS, DESCRIPTIONS = (
    f"vocabulary/{table}.parquet" for table in ("codes", "levels", "tokens", "descriptions")
)
TEXT, LEFT_OUT = "vocabulary/text.safetensors", "vocabulary/left-out.parquet"
ROWS, LABELS, DRIVERS, REASONS = "rows.parquet", "labels.safetensors", "drivers.parquet", "reasons.parquet"
EMBEDDINGS, LOGITS = "embeddings.parquet", "logits.parquet"
RANKED, RECALLS = "ranked.parquet", "recalls.parquet"
TEST_FOLDS, FITS, CALIBRATORS = "records/test-folds.safetensors", "fits.parquet", "calibrators.json"

MEMBERS = "tasks/*/*/member-*.safetensors"

ROWS_A_GROUP = 32_768
"""Small enough that one patient's rows are fetched without reading everybody's."""


def of_task(task: str, *parts: str) -> str:
    return "/".join(["tasks", quote(task, safe=""), *parts])


def of_member(task: str, model: str, member: int) -> str:
    return of_task(task, model, f"member-{member:02}.safetensors")


def of_repeat(repeat: int, name: str) -> str:
    """Return the name of a repeat's file within its model's folder."""
    return f"repeat-{repeat:02}/{name}"


def of_aggregate(name: str, task: str) -> str:
    return of_task(task, "aggregates", f"{name}.parquet") if task else f"aggregates/{name}.parquet"


def inside(folder: Path, name: str) -> Path:
    """Return the path of a study's file, which may not lead out of the study."""
    path = (folder / name).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise StudyError(f"The study {folder.name} points to a file outside its own folder, so it is not opened.")
    return path


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Yield a private temporary path that becomes `file` if the block succeeds."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with scratch(file.parent) as folder:
        temporary = folder / "unfinished"
        temporary.touch(mode=0o600)
        yield temporary
        with temporary.open("rb+") as written:  # closed again, since Windows cannot rename an open file
            os.fsync(written.fileno())
        temporary.replace(file)


def write_bytes(file: Path, content: bytes) -> None:
    with replacing(file) as temporary:
        temporary.write_bytes(content)


def write_table(file: Path, table: pd.DataFrame) -> None:
    with replacing(file) as temporary:
        table.to_parquet(temporary, index=False, compression="zstd", row_group_size=ROWS_A_GROUP)


def write_arrays(file: Path, arrays: dict[str, np.ndarray], metadata: dict[str, str] | None = None) -> None:
    write_bytes(file, save({name: np.asarray(array, order="C") for name, array in arrays.items()}, metadata))


def write_compressed_arrays(file: Path, arrays: dict[str, np.ndarray]) -> None:
    """Write arrays [rows, …] to Parquet, without loss. Each is one list, in column-major order, since a member's logits
    change little from one morning to the next. The file's metadata has their shapes."""
    lists = {name: pa.LargeListArray.from_arrays([0, array.size], array.ravel("F")) for name, array in arrays.items()}
    table = pa.table(lists, metadata={"shapes": json.dumps({name: array.shape for name, array in arrays.items()})})
    with replacing(file) as temporary:
        pq.write_table(table, temporary, compression="zstd", use_dictionary=False, use_byte_stream_split=True)


def read_arrays(file: Path) -> dict[str, np.ndarray]:
    """Read what `write_arrays` or `write_compressed_arrays` wrote."""
    if file.suffix == ".safetensors":
        return load_file(file)
    table = pq.ParquetFile(file).read()
    shapes = json.loads(table.schema.metadata[b"shapes"])
    return {name: table[name][0].values.to_numpy().reshape(shapes[name], order="F").copy() for name in shapes}
