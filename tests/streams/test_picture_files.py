"""PNG and JPEG files."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from edgesnn.errors import EdgeSNNError
from edgesnn.streams import Expected, ReadOptions, Size, open_stream, read_recordings

COLOUR = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
GREY = COLOUR[..., 0]


def encoded(pixels, kind="PNG", **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def sample_of(path, shape=None):
    stream = open_stream(path, expected=shape and Expected(np.prod(shape), "uint8", shape=shape))
    (chunk,) = stream.chunks
    return chunk.samples.reshape(stream.shape)


def test_a_picture_comes_in_the_layout_of_the_model(write):
    path = write("a.png", encoded(COLOUR))
    assert_array_equal(sample_of(path), COLOUR)
    assert_array_equal(sample_of(path, (3, 4, 6)), COLOUR.transpose(2, 0, 1))
    assert_allclose(sample_of(path, (1, 4, 6))[0], COLOUR @ [0.299, 0.587, 0.114], atol=0.6)
    with pytest.raises(EdgeSNNError, match=r"is a picture, but .* \(2, 4, 6\)"):
        sample_of(path, (2, 4, 6))


def test_a_picture_is_read_as_a_viewer_shows_it(write):
    assert_array_equal(sample_of(write("a.png", encoded(GREY * np.uint16(257)))), GREY)
    ink = np.dstack([np.zeros_like(GREY), GREY])  # black, and as opaque as GREY is bright
    assert_array_equal(sample_of(write("b.png", encoded(ink))), 255 - GREY)
    turned = Image.Exif()
    turned[0x0112] = 6
    assert_array_equal(sample_of(write("c.png", encoded(GREY, exif=turned))), np.rot90(GREY, -1))


def test_folders_give_classes_and_one_shape(write, tmp_path):
    write("cat/1.png", encoded(GREY))
    write("cat/2.PNG", encoded(COLOUR))
    write("dog/1.jpg", encoded(np.full((90, 70), 200, np.uint8), "JPEG"))
    data = read_recordings(tmp_path)
    assert (data.shape, data.class_names, data.sensor) == ((4, 6, 3), ("cat", "dog"), "image")
    assert [each.labels.tolist() for each in data.recordings] == [[0], [0], [1]]
    wanted = [GREY.repeat(3), COLOUR.ravel(), np.full(72, 200)]
    assert_array_equal([each.samples[0] for each in data.recordings], wanted)
    assert read_recordings(tmp_path / "dog").shape == (64, 64)
    assert read_recordings(tmp_path, ReadOptions(frame_size=Size(3, 2))).shape == (2, 3, 3)


def test_a_plot_beside_recordings_is_skipped_unless_pictures_are_meant(write, tmp_path):
    write("walk.csv", "1,2\n3,4\n")
    write("walk.png", encoded(GREY))
    assert read_recordings(tmp_path).recordings[0].samples.tolist() == [[1, 2], [3, 4]]
    assert read_recordings(tmp_path, ReadOptions(sensor="image")).shape == GREY.shape


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_a_picture_that_is_cut_short_is_refused(write, kind):
    whole = encoded(COLOUR.repeat(8, 0), kind)
    for kept in (0, 20, len(whole) // 2, len(whole) - 20):
        with pytest.raises(EdgeSNNError, match=r"a\.png: is damaged"):
            open_stream(write("a.png", whole[:kept]))
