import itertools

import numpy as np
import pytest

from mansard.tiling import Blend, Box, spans, weighted


@pytest.mark.parametrize("length", [1, 63, 64, 65, 112, 113, 500])
@pytest.mark.parametrize("overlap", [0, 16, 32])
def test_weights_sum_to_one_and_windows_overlap_as_asked(length, overlap):
    placed = spans(length, 64, overlap)
    total = np.zeros(length)
    for span in placed:
        total[span.start : span.stop] += span.weights
    assert total == pytest.approx(1)
    assert all(one.stop - other.start >= overlap for one, other in itertools.pairwise(placed))


def test_a_window_fades_out_towards_its_neighbour():
    first, _ = spans(112, 64, 16)
    assert (np.diff(first.weights[47:]) < 0).all()
    assert first.weights[-1] < 0.01


@pytest.mark.parametrize("height", [7, 64, 150])
def test_blending_crops_of_an_image_gives_the_image(height):
    image = np.random.default_rng(0).random((2, 201, 177), np.float32)
    rows, columns = spans(201, 64, 16), spans(177, 64, 16)
    windows = (
        weighted(image[:, row.start : row.stop, column.start : column.stop].copy(), row, column)
        for row, column in itertools.product(rows, columns)
    )
    blend = Blend(rows, columns, 2, windows)
    for box in Box(0, 0, 201, 177).split(height, 50):
        np.testing.assert_allclose(blend.read(box), image[:, *box.slices], atol=1e-6)
