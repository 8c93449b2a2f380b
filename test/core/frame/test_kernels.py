"""Each compiled kernel against a few obvious lines of Python, on seeded random input."""

import ast
import itertools
import re
import sys
import threading
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from kernel_arguments import BLUE, COLUMN, KERNELS, LIDAR, RED, ROW, Inputs, Z, call, unwritten
from numpy.testing import assert_allclose, assert_array_equal

from jetson_completion_core.frame import _native
from jetson_completion_core.frame.returns import Returns

COLOUR = slice(RED, BLUE + 1)
# (seed, number of returns). 600 are more than two of the blocks in which `project` works.
CASES = [(0, 0), (1, 1), (2, 9), (3, 300), (4, 300), (5, 600)]


@pytest.fixture(params=CASES, ids=lambda case: f"seed {case[0]}, {case[1]} returns")
def inputs(request):
    with np.errstate(all="ignore"):
        yield Inputs(*request.param)


def cells_of(pixels, shape, across_px=1, down_px=None):
    """{number: (row, column)} for those of 2xN columns and rows that lie in a map."""
    cell_px = np.float32([[across_px], [down_px or across_px]])
    places = np.floor((pixels + np.float32(0.5)) / cell_px).T
    return {
        number: (int(row), int(column))
        for number, (column, row) in enumerate(places)
        if 0 <= row < shape[0] and 0 <= column < shape[1]
    }


def pixels_of(table):
    return table[COLUMN : ROW + 1]


def grid_of(camera, across_px, down_px):
    """The shape of the grids that kernels make for themselves."""
    return int(camera.height / down_px) + 1, int(camera.width / across_px) + 1


def moved(matrix, points):
    return matrix[:3, :3] @ points + matrix[:3, 3:]


def projected(camera, points):
    return (camera.matrix @ (points / points[2]))[:2]


def test_project(inputs):
    a = inputs.project()
    count = call("project", a)
    points = moved(a.at_start, a.points.T) + a.offsets_s * moved(a.per_second, a.points.T)
    pixels = projected(a.camera, points)
    seen = [
        i
        for i in cells_of(pixels, inputs.shape)
        if a.nearest_m < points[2, i] < a.farthest_m and a.points[i].any()
    ]
    assert a.shots[:count].tolist() == seen
    assert_allclose(a.table[: ROW + 1, :count], np.vstack([points, pixels])[:, seen], atol=1e-4)
    lidar_m = a.at_start[:3, 3:] + a.offsets_s * a.per_second[:3, 3:]
    assert_allclose(a.table[LIDAR, :count], lidar_m[:, seen], atol=1e-6)


def test_move(inputs):
    a = inputs.move()
    expected = a.table.copy()
    call("move", a)
    for fields in slice(0, 3), LIDAR:
        expected[fields] = moved(a.after_from_before, expected[fields])
    pixels_of(expected)[:] = projected(a.camera, expected[:3])
    assert_allclose(a.table, expected, atol=1e-4)
    seen = [i for i in cells_of(pixels_of(a.table), inputs.shape) if a.table[Z, i] > a.nearest_m]
    assert np.flatnonzero(a.in_view).tolist() == seen


def test_copy_chosen(inputs):
    a = inputs.copy_chosen()
    call("copy_chosen", a)
    assert_array_equal(a.copy, a.table[:, a.chosen])


def test_draw(inputs):
    a = inputs.draw()
    expected = a.depth_m.copy()
    call("draw", a)
    for i, cell in cells_of(pixels_of(a.table), inputs.cells, a.cell_px).items():
        if a.chosen[i]:
            expected[cell] = min(expected[cell] or np.inf, a.table[Z, i])
    assert_array_equal(a.depth_m, expected)


def test_look_up(inputs):
    a = inputs.look_up()
    call("look_up", a)
    cells = cells_of(pixels_of(a.table), inputs.cells, a.cell_px)
    assert a.values.tolist() == [a.map[cells[i]] if i in cells else 0 for i in range(inputs.size)]


def test_add_up(inputs):
    a = inputs.add_up()
    expected = a.sums.copy()
    call("add_up", a)
    for i, cell in cells_of(pixels_of(a.table), inputs.cells, a.cell_px).items():
        expected[cell] += a.weights[i]
    assert_array_equal(a.sums, expected)


def test_index_returns(inputs):
    a = inputs.indexed()
    cells = cells_of(pixels_of(a.table), inputs.cells, a.cell_px)
    from_far_to_near = sorted(cells, key=lambda i: (a.table[Z, i], i), reverse=True)
    nearest = {cells[i]: i for i in from_far_to_near if a.chosen[i]}
    for cell in np.ndindex(inputs.cells):
        in_column = [nearest.get((row, cell[1]), -1) for row in range(inputs.cells[0])]
        assert a.nearest_m[cell] == (a.table[Z, nearest[cell]] if cell in nearest else 0)
        assert a.above[cell] == next((i for i in in_column[cell[0] :: -1] if i >= 0), -1)
        assert a.below[cell] == next((i for i in in_column[cell[0] :] if i >= 0), -1)


def test_close_gaps(inputs):
    a = inputs.close_gaps()
    call("close_gaps", a)
    inverse = np.where(a.nearest_m > 0, 1 / a.nearest_m, np.float32(0))
    window = np.ones((2 * a.down + 1, 2 * a.across + 1), np.uint8)
    assert_array_equal(a.inverse, cv2.morphologyEx(inverse, cv2.MORPH_CLOSE, window))


def test_between(inputs):
    a = inputs.between()
    call("between", a)
    expected = np.zeros_like(a.found)
    for i, (row, column) in cells_of(pixels_of(a.table), inputs.cells, a.cell_px).items():
        own_px, pair = a.table[ROW, i], [a.above[row, column], a.below[row, column]]
        if pair[0] == pair[1] >= 0:  # A return in the same cell counts for its own side.
            if a.scan[ROW, pair[0]] > own_px + 1 and row > 0:
                pair[0] = a.above[row - 1, column]
            elif a.scan[ROW, pair[1]] < own_px - 1 and row + 1 < len(a.below):
                pair[1] = a.below[row + 1, column]
        if min(pair) < 0:
            continue
        (top, bottom), depths_m = a.scan[ROW, pair], a.scan[Z, pair]
        if max(own_px - top, bottom - own_px) <= a.reach_px:
            plane_m = 1 / np.interp(own_px, [top, max(bottom, top + 1)], 1 / depths_m)
            colour = np.abs(a.scan[COLOUR, pair] - a.table[COLOUR, [i]]).max(axis=0).min()
            expected[:, i] = min(depths_m), max(depths_m), plane_m, colour
    assert_allclose(a.found, expected, rtol=1e-4)


def company_of(a):
    """For each return that is asked about: its neighbours' offsets in columns, rows and metres."""
    listed = list(cells_of(pixels_of(a.table), grid_of(a.camera, *[a.widest_px] * 2), a.widest_px))
    places = a.table[[COLUMN, ROW, Z]].T
    for i in (i for i in listed if a.radii_px[i]):
        radius_px = min(a.radii_px[i], a.widest_px)
        radius_m = max(radius_px / a.camera.fx * a.table[Z, i], 2 * a.noise_m)
        offsets = places[listed] - places[i]
        apart = np.linalg.norm(offsets / [radius_px, radius_px, radius_m], axis=1)
        yield i, {listed[k]: offsets[k] for k in np.flatnonzero((apart < 1) & (apart > 0))}


def test_find_company_counts_each_shot_once_up_to_enough(inputs):
    a = inputs.find_company()
    call("find_company", a)
    expected, returns = np.zeros(inputs.size), Returns(a.table)
    rays_m = returns.points_m - returns.lidar_m
    slopes = rays_m[:2] / rays_m[2]
    for i, near in company_of(a):
        shots = [i]
        for other in near:
            if all(np.abs(slopes[:, other] - slopes[:, shot]).sum() >= 2e-4 for shot in shots):
                shots.append(other)
        expected[i] = min(len(shots) - 1, a.enough)
    assert_array_equal(a.counts, expected)


def test_find_company_marks_three_in_a_line(inputs):
    a = inputs.find_company()
    a.table, a.enough, a.widest_px = inputs.table(), inputs.size, 5.0
    call("find_company", a)
    expected = np.zeros(inputs.size, bool)
    for i, near in company_of(a):
        for (first, start), (second, end) in itertools.combinations(near.items(), 2):
            share = -start[:2] @ (end - start)[:2] / np.sum((end - start)[:2] ** 2)
            miss = start + share * (end - start)
            across, down = np.abs(end - start)[:2]
            adjacent = (
                across <= min(a.radii_px[i], a.widest_px) / 3 + 3 * down
            )  # Or on different beams.
            straight = np.hypot(*miss[:2]) < a.noise_px and abs(miss[2]) < a.noise_m
            if adjacent and straight and abs(share - 0.5) < 0.12:
                expected[[i, first, second]] = True
    assert_array_equal(a.on_a_line, expected)


def test_group(inputs):
    a = inputs.group()
    call("group", a)
    expected = np.arange(inputs.size)
    for i, (row, column) in cells_of(pixels_of(a.table), inputs.cells, a.cell_px).items():
        around = a.above[max(row - 1, 0) : row + 1, max(column - 2, 0) : column + 3]
        for other in around[around >= 0] if a.chosen[i] else ():
            down_px, apart_m = np.abs(a.table[[ROW, Z], other] - a.table[[ROW, Z], i])
            if down_px <= a.reach_px and apart_m < a.gap_m + a.gap_share * a.table[Z, i]:
                joined = np.isin(expected, expected[[i, other]])
                expected[joined] = expected[joined].min()
    assert_array_equal(a.groups, expected)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(
    ("beams_m", "expected_m"),
    [
        ([[3, 3, 3, 4, 5, 5, 5]], [0, 0, 0, 3, 0, 0, 0]),
        ([[3, 3, 3, 4.4, 3.6, 5, 5]], [0, 0, 0, 3, 3, 0, 0]),
        ([[3] * 7, [5, 5, 5, 4, 5, 5, 5], [5] * 7], [0, 0, 0, 3, 0, 0, 0]),
        ([[3, 3, 3, 3.6, 4.2, 5, 5]], [0] * 7),
        ([[3, 3, 3, 4, 6, 6, 6]], [0] * 7),
        ([[3, 3, 3, 2, 5, 5, 5]], [0] * 7),
        ([[3, 3.3, 3.6, 3.9, 4.2, 4.5, 4.8]], [0] * 7),
        ([[3, 3, 3, 4, 5, 5.2, 4.9]], [0] * 7),
        ([[8, 8, 8, 9, 10, 10, 10]], [0] * 7),
    ],
    ids=[
        "one",
        "two",
        "level",
        "side face",
        "wide gap",
        "pole",
        "grazed wall",
        "foliage",
        "too far",
    ],
)
def test_find_mixed(beams_m, expected_m, mirrored):
    inputs, step = Inputs(0, np.size(beams_m)), -1 if mirrored else 1
    index, a = inputs.index_returns(), inputs.find_mixed()
    rows, columns = np.indices(np.shape(beams_m)).reshape(2, -1)
    index.table[[COLUMN, ROW, Z]] = 2 * columns, 6 * rows, np.array(beams_m)[:, ::step].ravel()
    index.chosen[:] = True
    call("index_returns", index)
    a.table = a.from_lidar = index.table
    a.nearest_m, a.above, a.below = index.nearest_m, index.above, index.below
    call("find_mixed", a)
    assert a.edges_m.reshape(-1, 7)[len(beams_m) // 2, ::step].tolist() == expected_m


@pytest.mark.parametrize("seed", range(4))
def test_fit_motion_finds_the_true_motion_despite_wrong_tracks(seed):
    inputs = Inputs(seed, 200)
    a, truth = inputs.fit_motion(), inputs.motion()
    a.seen_px[:] = projected(a.camera, moved(truth, a.points)).T
    a.seen_px[::5] += inputs.uniform(-15, 15, (40, 2))
    inputs.with_extremes(a.seen_px)
    a.points[:, 1::20] *= -1
    call("fit_motion", a)
    assert_allclose(a.motion, truth, atol=0.01)  # It starts about 0.2 away.
    assert_allclose(a.motion[:3, :3] @ a.motion[:3, :3].T, np.eye(3), atol=1e-12)
    with np.errstate(all="ignore"):
        points = moved(a.motion, a.points)
        errors_px = np.linalg.norm(np.float32(projected(a.camera, points).T - a.seen_px), axis=1)
        errors_px[(points[2] <= 0) | np.isnan(errors_px)] = np.inf
    assert_allclose(a.errors_px, errors_px, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_fit_motion_finds_the_true_motion_from_planes_alone(seed):
    inputs = Inputs(seed, 200)
    a, truth = inputs.fit_motion(), inputs.motion()
    a.seen_px[:] = np.nan
    a.on_planes[3:6] = inputs.uniform(-10, 10, (3, 200))
    a.on_planes[6] = (a.on_planes[3:6] * moved(truth, a.on_planes[:3])).sum(axis=0)
    a.on_planes[6, ::5] += 30
    a.on_planes[:, 1::20], a.on_planes[:, 2::20] = np.nan, np.inf
    call("fit_motion", a)
    assert_allclose(a.motion, truth, atol=0.01)


@pytest.mark.parametrize(("size", "stiffness"), [(0, 1e-3), (200, 1e12)])
def test_fit_motion_keeps_its_first_guess_without_tracks_or_if_it_is_held(size, stiffness):
    a = Inputs(0, size).fit_motion()
    a.stiffness[:], first = stiffness, a.motion.copy()
    call("fit_motion", a)
    assert_allclose(a.motion, first, atol=1e-6)


def clamped_pixel(rgb, row, column):
    return rgb[min(max(row, 0), rgb.shape[0] - 1), min(max(column, 0), rgb.shape[1] - 1)]


def test_fit_planes(inputs):
    a = inputs.fit_planes()
    call("fit_planes", a)
    wall_m, expected = a.points.T[a.patches == 0].astype(float), np.zeros((5, 3))
    if len(wall_m) >= a.fewest:
        range_m = np.linalg.norm(wall_m, axis=1)
        expected[0] = np.linalg.lstsq(wall_m / range_m[:, None], 1 / range_m, rcond=None)[0]
        assert_allclose(expected[0], (0.25, 0.125, 0), atol=0.005)
    assert_allclose(a.planes, expected, atol=1e-8)


def test_try_shifts(inputs):
    a = inputs.try_shifts()
    call("try_shifts", a)
    pixels = cells_of(pixels_of(a.table), inputs.shape)
    known = [i for i in pixels if np.isfinite(a.table[COLOUR, i]).all()]
    for down, across in itertools.product((-1, 0, 1), (-2, -1, 0, 1, 2)):
        shift = a.step_px * np.array([down, across])
        seen = [clamped_pixel(a.rgb, *(shift + pixels[i])) for i in known]
        apart = [np.abs(each - a.table[COLOUR, i]).mean() for i, each in zip(known, seen)]
        expected = np.minimum(apart, a.most_levels).mean() if known else a.most_levels
        assert a.costs[1 + down, 2 + across] == pytest.approx(expected, rel=1e-4)


def test_take_colours(inputs):
    a = inputs.take_colours()
    expected = a.table.copy()
    call("take_colours", a)
    expected[COLOUR] = np.nan
    for i, pixel in cells_of(pixels_of(a.table), inputs.shape).items():
        expected[COLOUR, i] = a.rgb[pixel]
    assert_array_equal(a.table, expected)


def test_compare_colours(inputs):
    a = inputs.compare_colours()
    call("compare_colours", a)
    expected = np.tile([[np.inf], [255], [0]], inputs.size)
    cross = a.reach_px * np.array([[0, 0], [0, 1], [0, -1], [1, 0], [-1, 0]])
    for i, pixel in cells_of(pixels_of(a.table), inputs.shape).items():
        seen, colour = (
            np.array([clamped_pixel(a.rgb, *at) for at in cross + pixel]),
            a.table[COLOUR, i],
        )
        outside = np.abs(colour - np.clip(colour, seen.min(axis=0), seen.max(axis=0)))
        misfit = np.fmax(0, np.max(outside / (a.share * colour + a.levels)))
        expected[:, i] = misfit, seen.min(), seen.max()
    assert_allclose(a.found, expected, rtol=1e-5)


def test_along_rays(inputs):
    a = inputs.along_rays()
    expected = a.beyond_m.copy()
    call("along_rays", a)

    def rays_of(table):
        points, size_px = table[:3] - a.lidar_m[:, None], (a.across_px, a.down_px)
        cells = cells_of(projected(a.camera, points), grid_of(a.camera, *size_px), *size_px)
        return {i: cell for i, cell in cells.items() if points[2, i] > 0}

    shots = rays_of(a.scan)
    ways, ends_m = np.reshape(list(shots.values()), (-1, 2)), a.scan[Z, list(shots)]
    for i, ray in rays_of(a.table).items():
        same_way = np.abs(ways - ray).max(axis=1) <= a.spread
        expected[i] = np.min(ends_m[same_way] - a.table[Z, i], initial=expected[i])
    assert_array_equal(a.beyond_m, expected)


def test_thin(inputs):
    a = inputs.thin()
    before, size_px = a.chosen.copy(), (a.across_px, a.down_px)
    call("thin", a)
    cells = cells_of(pixels_of(a.table), grid_of(a.camera, *size_px), *size_px)
    best = {cells[i]: i for i in np.argsort(-a.ranks) if i in cells and before[i]}
    assert np.flatnonzero(a.chosen).tolist() == sorted(best.values())


def test_mask(inputs):
    a = inputs.mask()
    assert call("mask", a) is True
    rows = slice(a.top, a.top + len(a.mean_m))
    least = a.least_confidence.repeat(a.cell_px, 0).repeat(a.cell_px, 1)[rows, : inputs.width]
    sparse_m = a.sparse_m[rows]
    returned = sparse_m > 0
    valid = (least <= a.usual_confidence) | (a.confidence >= least)
    hidden = sparse_m >= a.same_surface * a.surface_m
    mean_m = np.where(returned & ~hidden, sparse_m, np.minimum(a.mean_m, a.farthest_m))
    confidence = np.select([hidden, returned, valid], [a.usual_confidence, 1, a.confidence])
    surface_m = np.select([returned, a.confidence >= least], [sparse_m, a.surface_m], np.nan)
    shown = ~a.off_scene[rows]
    confidence, surface_m = confidence * shown, np.where(shown, surface_m, np.nan)
    margins = (rows.start, inputs.height - rows.stop), (0, 0)
    assert_array_equal(a.mean_out, np.pad(mean_m, margins, "edge"))
    assert_array_equal(a.confidence_out, np.pad(confidence, margins))
    assert_array_equal(a.surface_out, np.pad(surface_m, margins, constant_values=np.nan))
    assert_array_equal(a.valid_out, np.pad((returned | valid) & shown, margins))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *itertools.product(["mean_m", "surface_m"], [np.nan, np.inf, 0, -1]),
        *itertools.product(["confidence"], [np.nan, -1]),
    ],
)
def test_mask_tells_of_one_impossible_value_from_the_network(name, value):
    a = Inputs(0, 0).mask()
    getattr(a, name)[3, -1] = value
    assert call("mask", a) is False


def test_enlarge(inputs):
    a = inputs.enlarge()
    call("enlarge", a)
    linear_m = nearest_m = a.small_m
    for axis, (old, new) in enumerate(zip(a.small_m.shape, a.large_m.shape)):
        centres = (np.arange(new) + 0.5) * (old / new)
        nearest_m = nearest_m.take(centres.astype(int), axis)
        lines = np.moveaxis(linear_m, axis, -1)
        lines = [np.interp(centres - 0.5, np.arange(old), line) for line in lines]
        linear_m = np.moveaxis(np.array(lines), -1, axis)
    smooth = np.abs(linear_m - nearest_m) < a.smooth_share * nearest_m
    expected_m = np.where(smooth, linear_m, nearest_m)
    scale = np.float32(a.small_m.shape[::-1]) / np.float32(a.large_m.shape[::-1])
    large = cells_of(pixels_of(a.table), a.large_m.shape, *scale)
    for i, pixel in cells_of(pixels_of(a.table), inputs.shape).items():
        if a.small_m[pixel] == a.table[Z, i] and i in large:
            expected_m[large[i]] = a.table[Z, i]
    assert_allclose(a.large_m, expected_m, rtol=1e-6)


def test_make_cloud(inputs):
    a = inputs.make_cloud()
    cloud = a.points[: call("make_cloud", a)]
    returned = a.sparse_m > 0
    recalled = (a.remembered_m > 0) & (np.abs(a.depth_m - a.remembered_m) < a.step_m)
    firm = (a.confidence >= a.least_confidence) | returned | recalled
    depth_m = np.where(firm, a.depth_m, np.nan)
    rows, columns = np.indices(inputs.shape)
    leads = (rows % a.stride == 0) & (columns % a.stride == 0)
    leader_m = depth_m[rows - rows % a.stride, columns - columns % a.stride]
    alike = np.abs(depth_m - leader_m) < np.maximum(a.step_m, a.step_share * depth_m)
    kept = (depth_m > 0) & (leads | returned | ~alike)
    points_m = a.camera.rays()[kept] * depth_m[kept, None] - a.origin_m
    assert_allclose(cloud[:, :3], points_m, atol=1e-5)
    assert_array_equal(cloud[:, 3].view(np.uint32), a.rgb[kept] @ [1 << 16, 1 << 8, 1])


def test_locate_on_ground(inputs):
    a = inputs.locate_on_ground()
    call("locate_on_ground", a)
    ahead, aside, up = moved(a.level_from_camera, a.points[:, :3].T)
    assert_allclose(a.heights_m, up, atol=1e-3)
    assert_allclose(a.ranges_m, np.hypot(ahead, aside), rtol=1e-5, atol=1e-6)
    # There are 32 rings to each doubling of the range from 0.125 m, and even sectors, both roughly.
    rings, sectors = np.divmod(a.cells, _native.GROUND_GRID[1])
    assert_allclose(rings, 32 * np.log2(np.clip(a.ranges_m, 0.125, 255) / 0.125) - 1.9, atol=2)
    assert_allclose(sectors + 0.5, (np.arctan2(aside, ahead) / np.pi + 1) * 128, atol=3.5)
    assert np.all(np.diff(rings[np.argsort(a.ranges_m)]) >= 0)
    assert np.all(np.diff(sectors[np.argsort(np.arctan2(aside, ahead))]) >= 0)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("slope", "step_m"), [(0, 0), (0.15, 0), (-0.15, 0), (0, 0.5), (0, -0.5), (0.1, 2)]
)
def test_walk_ground_follows_a_slope_and_stops_at_a_step(seed, slope, step_m):
    inputs = Inputs(seed, 20_000)
    edge_m = inputs.random.uniform(2, 4)
    ranges_m, turns = (
        0.125 * 50 ** inputs.uniform(0, 1, inputs.size),
        inputs.uniform(0, 1, inputs.size),
    )
    floor, a = inputs.locate_on_ground(), inputs.walk_ground()
    heights_m = slope * ranges_m + step_m * (ranges_m > edge_m)
    floor.points[:, :3] = np.c_[ranges_m * np.cos(turns), ranges_m * np.sin(turns), heights_m]
    on_floor = np.arange(inputs.size) % 4 > 0
    floor.points[~on_floor, 2] += 1  # A table top.
    floor.level_from_camera = np.eye(4)
    call("locate_on_ground", floor)
    a.cells, a.heights_m = floor.cells, floor.heights_m
    call("walk_ground", a)
    reached_m, levels_m = a.reached_m.ravel()[a.cells], a.levels_m.ravel()[a.cells]
    ground_m = np.minimum(ranges_m, edge_m if step_m else np.inf)
    assert_allclose(reached_m[on_floor], ground_m[on_floor], rtol=0.15)
    # The level may lag by the step that is allowed, and by the slope across a ring, which is 3 % wide.
    allowed_m = a.step_m + (a.step_per_m + 0.03 * abs(slope)) * reached_m
    assert np.all(np.abs(levels_m - slope * reached_m) <= allowed_m)


def test_walk_ground_without_points_has_reached_nothing():
    a = Inputs(0, 0).walk_ground()
    call("walk_ground", a)
    assert not a.levels_m.any() and not a.reached_m.any()


def test_pick_obstacles(inputs):
    a = inputs.pick_obstacles()
    picked = a.picked[: call("pick_obstacles", a)]
    sure = np.zeros(inputs.size, bool)
    pixels = projected(a.camera, (a.points[:, :3] + a.origin_m).T)
    for i, pixel in cells_of(pixels, inputs.shape).items():
        sure[i] = a.confidence[pixel] >= a.least_confidence or a.remembered_m[pixel] > 0
    standing = a.heights_m > a.levels_m[a.cells] + a.step_m + a.step_per_m * a.ranges_m
    assert_array_equal(picked, a.points[standing & (a.trusted[a.cells] | sure)])


def test_other_threads_run_while_a_kernel_does():
    a, order = Inputs(0, 0).enlarge(), []
    a.large_m = unwritten((500, 500))

    def work():
        deadline_s = time.monotonic() + 5
        while not order and time.monotonic() < deadline_s:
            call("enlarge", a)
        order.append("worker")

    worker, interval_s = threading.Thread(target=work), sys.getswitchinterval()
    sys.setswitchinterval(60)  # Python itself no longer interrupts the worker.
    try:
        worker.start()
        order.append("main")
        worker.join()
    finally:
        sys.setswitchinterval(interval_s)
    assert order == ["main", "worker"]


def test_the_header_the_stub_and_these_tests_name_the_same_kernels_and_arguments():
    frame = Path(_native.__file__).parent
    header = re.findall(r"^\w+ (\w+)\(([^)]*\));", (frame / "native/kernels.h").read_text(), re.M)
    declared = {name: re.findall(r"(\w+)[,)]", arguments) for name, arguments in header}
    stub = ast.parse((frame / "_native.pyi").read_text()).body
    functions = [each for each in stub if isinstance(each, ast.FunctionDef)]
    assert {f.name: [each.arg for each in f.args.posonlyargs] for f in functions} == declared
    assert {name: list(vars(getattr(Inputs(0, 1), name)())) for name in KERNELS} == declared
