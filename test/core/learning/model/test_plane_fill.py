import numpy as np
import pytest

torch = pytest.importorskip("torch")

from jetson_completion_core.geometry.projection import Pinhole
from jetson_completion_core.geometry.transforms import OPTICAL_FROM_BODY, rotation_from_angles
from jetson_completion_core.learning.model.older_variants.fill import GeometricFill
from jetson_completion_core.learning.model.plane_fill import PlaneFill
from jetson_completion_core.simulation.lidar import rosette, spinning, weave

CAMERA = Pinhole(320, 192, 300, 300, 159.5, 95.5)
PATTERNS = {
    "rolled beams": spinning(np.linspace(40, -40, 28), 900),
    "rosette": rosette(4000, 90, 22),
    "weave": weave(20000, (-30, 30), 14.3, 3.7),
}


def inverse_depth(rows, columns):
    return 0.1 + 0.001 * rows + 0.0006 * columns


@pytest.mark.parametrize("columns", [4, 8])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_fill_is_exact_on_a_plane_under_any_pattern(pattern, columns):
    turn = OPTICAL_FROM_BODY[:3, :3] @ rotation_from_angles(0.4, 0, 0)
    hit = CAMERA.project(PATTERNS[pattern].directions @ turn.T) > 0
    sparse_m = torch.tensor(hit / inverse_depth(*np.indices(hit.shape)), dtype=torch.float32)

    def error(geometry, width):
        base = (-geometry.log_base[0, 0]).exp().numpy()
        down, across = np.indices(base.shape)
        exact = inverse_depth(4 * down + 1.5, width * across + (width - 1) / 2)
        return np.percentile(np.abs(base / exact - 1)[8:-8, 32 // width : -32 // width], 95)

    # Wide cells know a return's column only to half a pixel.
    assert error(PlaneFill(columns)(sparse_m[None, None]), columns) < {4: 2e-4, 8: 2e-3}[columns]
    assert error(GeometricFill().geometry(sparse_m[None, None]), 4) > 2e-3


def test_at_an_edge_the_fill_stays_between_the_two_sides():
    hit = np.random.default_rng(0).random((96, 160)) < 0.02
    sparse_m = torch.tensor(hit * np.where(np.tri(96, 160, 30), 3, 20), dtype=torch.float32)
    base_m = PlaneFill(8)(sparse_m[None, None]).log_base.exp()
    assert 2.999 < base_m.min() < 3.001 and 19.99 < base_m.max() < 20.01


def test_a_cell_between_the_beams_is_offered_the_returns_of_its_own_column():
    sparse_m = torch.zeros(1, 1, 64, 96)
    sparse_m[..., 2::20, :] = torch.linspace(10, 20, 96)
    sparse_m[..., 22, 40:48] = 5
    geometry = PlaneFill(8)(sparse_m)
    nearest_m, farthest_m = (geometry.log_base + geometry.extremes[:, :2]).exp()[0]
    assert nearest_m[3, 4:7].tolist() == pytest.approx([13.4, 5, 15.05], abs=0.05)
    assert farthest_m[3, 5] > 14 and farthest_m[5, 5] == pytest.approx(5)
