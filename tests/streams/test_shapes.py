"""Samples that are pictures or lines."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from edgesnn.errors import EdgeSNNError
from edgesnn.streams import Expected, open_stream, read_recordings

X = np.arange(5 * 24, dtype=np.uint8).reshape(5, 4, 2, 3)
MODEL = Expected(24, "uint8", shape=(4, 2, 3))


def test_a_sample_keeps_its_shape_and_chunks_are_flat(tmp_path):
    np.savez(tmp_path / "a.npz", x=X)
    np.save(tmp_path / "b.npy", X.reshape(5, 24))
    data = read_recordings(tmp_path)
    assert data.shape == (4, 2, 3)
    assert_array_equal(data.recordings[0].samples, X.reshape(5, 24))
    assert read_recordings(tmp_path / "b.npy").shape is None


@pytest.mark.parametrize("shape", [(24,), (1, 24), (4, 2, 3), (1, 4, 2, 1, 3)])
def test_flat_samples_and_axes_of_length_one_fit_a_model(tmp_path, shape):
    np.save(tmp_path / "a.npy", X.reshape(5, *shape))
    chunk = next(open_stream(tmp_path / "a.npy", expected=MODEL).chunks)
    assert_array_equal(chunk.samples, X.reshape(5, 24))


@pytest.mark.parametrize(("x", "fix"), [(np.moveaxis(X, 3, 1), "transpose"), (X[:, :3], "resize")])
def test_another_shape_is_refused(tmp_path, x, fix):
    np.save(tmp_path / "a.npy", X)
    np.save(tmp_path / "b.npy", x)
    with pytest.raises(EdgeSNNError, match=rf"b.npy: .* the model has \(4, 2, 3\).*{fix}"):
        open_stream(tmp_path / "b.npy", expected=MODEL)
    with pytest.raises(EdgeSNNError, match=f"b.npy: .* another file has .*{fix}"):
        read_recordings(tmp_path)
