"""Arrays come back from a study's files as they went in."""

import numpy as np
import pytest

from engine.study.files import read_arrays, write_compressed_arrays


@pytest.mark.parametrize("kind", [np.float32, np.float16, np.int8, np.int64])
def test_compressed_arrays_keep_every_bit_with_their_shape_and_type(tmp_path, kind):
    values = (np.random.default_rng(0).normal(size=(50, 3, 2)) * 20).astype(kind)
    if values.dtype.kind == "f":
        values[0, :, 0] = np.nan, np.inf, -0.0
    arrays = {"logits": values, "strided": values[::2, 1, 1], "empty": values[:0]}
    write_compressed_arrays(tmp_path / "arrays.parquet", arrays)
    read = read_arrays(tmp_path / "arrays.parquet")
    assert list(read) == list(arrays)
    for name, array in arrays.items():
        assert (read[name].shape, read[name].dtype, read[name].tobytes()) == (array.shape, kind, array.tobytes())


def test_logits_that_are_the_same_for_every_row_take_almost_no_room(tmp_path):
    logits = np.tile(np.linspace(-2, -1, 10, dtype=np.float32)[:, None], (10_000, 1, 1))
    write_compressed_arrays(tmp_path / "logits.parquet", {"logits": logits})
    assert (tmp_path / "logits.parquet").stat().st_size < logits.nbytes / 100
