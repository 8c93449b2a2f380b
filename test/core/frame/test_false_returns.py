import copy

import cv2
import numpy as np
import pytest
from rigs import Rig, box, problems, sparse_of, wall
from walks import BEAMS, CRATES, ahead, changed, reading_of, room, run, solid, walk

from jetson_completion_core.frame.complete import prepare_alone
from jetson_completion_core.frame.memory import Memory
from jetson_completion_core.frame.picture import Picture
from jetson_completion_core.geometry.transforms import apply, rigid, rotation_from_angles
from jetson_completion_core.simulation.lidar import rosette, spinning


def with_returns_at(rig, shots, ranges_m):
    changed = copy.copy(rig)
    near_m = rig.shots.directions * np.reshape(ranges_m, (-1, 1))
    changed.points_m = np.where(shots[:, None], near_m, rig.points_m).astype(np.float32)
    return changed


def rained_on(rig, share=0.03):
    rng, count = np.random.default_rng(0), len(rig.points_m)
    return with_returns_at(rig, rng.random(count) < share, rng.uniform(1, 3, count))


def captured(rig, **changes):
    intake = rig.intake(**changes)
    intake.image(rig.image(), 0)
    (capture,) = intake.cloud(rig.cloud(), 0)
    return capture, intake


def near_returns(rig, **changes):
    sparse_m = sparse_of(captured(rig, **changes)[0])
    return (sparse_m > 0) & (sparse_m < 4.5)


KEEP = {"lidar.weather_range_m": 0}


@pytest.mark.parametrize("beams", [16, 45, 90])
@pytest.mark.parametrize(("share", "left"), [(0.005, 0), (0.03, 0.02), (0.08, 0.1)])
def test_rain_is_rejected_and_counted(beams, share, left):
    rig = rained_on(Rig(elevations_deg=(15, -15, beams)), share)
    drops, remaining = near_returns(rig, **KEEP).sum(), near_returns(rig).sum()
    assert drops > 5 and remaining <= left * drops
    capture = intake = rig.outputs(backend="classical").capture
    assert intake.health.rejected_returns == pytest.approx(drops - remaining, rel=0.05)
    assert "rejected as rain, dust or snow" in problems(intake)["weather"].message
    held_out_m = capture.sparse_m(rig.camera, np.arange(len(rig.points_m)) % 2 == 0)
    assert ((held_out_m > 0) & (held_out_m < 4.5)).sum() <= remaining


@pytest.mark.parametrize(("count", "turns"), [(24_000, 31), (10_000, 13)])
def test_rain_is_rejected_in_the_dense_middle_of_a_livoxs_flower_and_a_wire_stays(count, turns):
    rig = Rig([wall()])
    rig.shots = rosette(count, 70, turns)
    x, y, z = rig.shots.directions.T
    rig.points_m = (rig.shots.directions * (20 / x[:, None])).astype(np.float32)
    wet, wire = rained_on(rig), np.abs(y + z - 0.02) < 0.0035  # It is 12 mm thick.
    assert near_returns(wet).sum() < 0.05 * near_returns(wet, **KEEP).sum()
    own = near_returns(with_returns_at(rig, wire, 2.5 / x), **KEEP)
    assert near_returns(with_returns_at(wet, wire, 2.5 / x))[own].mean() > 0.95


def test_drops_that_parallax_puts_above_the_top_beam_are_rejected():
    rays, rng = spinning(np.linspace(15, -15, 16), 1800).directions, np.random.default_rng(0)
    (frame,) = walk(room(5), ahead(0), 1, rays=rays)
    wet = rng.random(len(rays)) < np.where(rays[:, 2] > 0.25, 0.15, 0.02)
    frame.points_m[wet] = rays[wet] * rng.uniform(0.6, 1.6, (wet.sum(), 1))
    fresh = run([frame])[0].prepared.fresh
    assert np.count_nonzero((fresh.rows < 60) & (fresh.depth_m < 1.6)) < 15


def thin_things(rig):
    """Which shots hit each thing, and at what horizontal range."""
    x, y, z = rig.shots.directions.T
    azimuth, elevation = np.degrees(np.arctan2(y, x)), np.degrees(np.arcsin(z))
    column, chance = (
        np.abs(azimuth - azimuth[np.abs(azimuth - 9).argmin()]) < 0.1,
        np.random.default_rng(1).random((2, len(x))),
    )
    patch = (np.abs(azimuth + 12) < 8) & (np.abs(elevation) < 10)
    return {
        "pole one shot wide": (column, 2.0),
        "post that three beams hit": (column & (np.abs(elevation - 1) < 2.5), 2.0),
        "wire along a beam": (np.abs(elevation - 3) < 0.5, 2.5),
        "wire fence": (patch & (chance[0] < 0.12), 2.5 / x),
        "bush": (patch & (chance[0] < 0.4), 2 + 0.4 * chance[1]),
        "slanted wire": (np.abs(azimuth - 1.3 * elevation) < 0.18, 2.0),
    }


@pytest.mark.parametrize("raining", [False, True])
def test_thin_things_stay(raining):
    rig = Rig([wall()], elevations_deg=(15, -15, 16))
    rng = np.random.default_rng(2)
    for name, (shots, range_m) in thin_things(rig).items():
        range_m = range_m / np.hypot(*rig.shots.directions[:, :2].T) + rng.normal(
            0, 0.01, len(shots)
        )
        own = near_returns(with_returns_at(rig, shots, range_m), **KEEP)
        kept = near_returns(with_returns_at(rained_on(rig) if raining else rig, shots, range_m))
        least = 0.9 if raining and name in ("wire fence", "bush") else 1
        assert own.sum() >= 3 and kept[own].mean() >= least, name


def test_a_pole_stays_in_rain_when_the_cloud_is_in_a_tilted_frame():
    rig = Rig([wall(), box(2, 0.3, size_m=(0.01, 0.013, 9))], elevations_deg=(15, -15, 16))
    pole, wet = near_returns(rig), rained_on(rig)
    tilt = rigid(rotation_from_angles(0.6, 0, 0))
    wet.points_m = apply(tilt, wet.points_m)
    wet.camera_from_lidar = rig.camera_from_lidar @ np.linalg.inv(tilt)
    assert pole.sum() >= 16 and near_returns(wet)[pole].mean() > 0.85


def test_the_advice_keeps_returns_that_are_taken_for_rain():
    rig = rained_on(Rig([wall()], elevations_deg=(15, -15, 16)), 0.005)
    capture = intake = rig.outputs(backend="classical").capture
    without_m, rejected = sparse_of(capture), intake.health.rejected_returns
    _, setting, _, value = problems(intake)["weather"].message.split("; ")[1].split()[:4]
    capture = intake = rig.outputs(backend="classical", **{setting: float(value)}).capture
    assert np.count_nonzero(sparse_of(capture) != without_m) == rejected > 5
    assert "weather" not in problems(intake)


@pytest.mark.parametrize("noise", [0, 0.005], ids=["alike", "with their own range noise"])
def test_rain_that_is_written_twice_is_rejected_too(noise):
    rig = rained_on(Rig(elevations_deg=(15, -15, 16)))
    rig.points_m = rig.points_m.repeat(2, axis=0)
    rig.points_m *= np.random.default_rng(0).normal(1, noise, (len(rig.points_m), 1))
    assert near_returns(rig).sum() <= 0.02 * near_returns(rig, **KEEP).sum()


def test_chair_legs_before_a_2d_lidar_are_kept():
    places_m = zip([2, 2.6, 3.2] * 3, np.linspace(-1.3, 1.3, 9))
    legs = [solid((x, x + 0.004), (y, y + 0.0063 * x), (0, 0.9), 0.05) for x, y in places_m]
    flat = BEAMS[::16] * np.float32([1, 1, 0])
    rays = flat / np.linalg.norm(flat, axis=1)[:, None]
    (result,) = run(walk(legs + room(), ahead(0), 1, rays=rays))
    assert np.count_nonzero(result.prepared.fresh.depth_m < 3.5) >= 8


def test_lone_returns_that_show_in_the_image_are_unknown_at_first_and_then_kept():
    rays = BEAMS[(np.arange(420, 580, 20) * 16 + [3, 5] * 4)]
    centres_m = 2.5 * rays + (0, 0, 0.58)
    beads = [solid(*np.add.outer(each, (-0.012, 0.012)), 0.02) for each in centres_m]
    first, second = run(walk(beads + room(), ahead(0), 2))
    on_them = first.frame.solid < len(beads)
    assert first.prepared.rejected[0] >= 6 and (first.ratio > 1.1)[on_them].mean() < 0.3
    assert second.prepared.rejected[0] <= 1


def test_a_few_lone_returns_that_the_image_does_not_show_are_unknown_and_not_the_background():
    shots = np.arange(420, 580, 20) * 16 + [3, 5] * 4
    frames = walk(room(contrast=0.05), ahead(0), 1)
    frames[0].points_m[shots] = 2.5 * BEAMS[shots]
    kept = prepare_alone(Picture(frames[0].rgb), reading_of(frames[0])._replace(weather_range_m=0))
    theirs = (kept.network_input.sparse_m > 0) & (
        kept.network_input.sparse_m < 0.6 * frames[0].truth_m
    )
    (result,) = run(frames)
    assert result.prepared.rejected[0] >= theirs.sum() >= 6 and not result.ratio[theirs].any()


def in_the_rain(seed, count):
    """The last of so many frames, in each of which 3 % of the shots hit a drop."""
    rng = np.random.default_rng(seed)

    def wet(frame):
        drops_m = BEAMS * rng.uniform(0.7, 1.6, (len(BEAMS), 1))
        return np.where(rng.random((len(BEAMS), 1)) < 0.03, drops_m, frame.points_m).astype(
            np.float32
        )

    return run(changed(walk(room() + CRATES, ahead(0), count), points_m=wet))[-1]


def test_rain_does_not_come_back_to_the_same_place():
    last = in_the_rain(0, 5)
    assert last.prepared.rejected[0] > 50
    assert ((last.ratio > 0) & (last.ratio < 0.5)).sum() < 20


def test_a_slanting_line_of_drops_is_not_continued_past_its_end():
    last = in_the_rain(2, 3)
    drops = (last.depth_m < 2) & (last.ratio < 0.5)
    around = cv2.dilate(drops.view(np.uint8), np.ones((15, 15), np.uint8)) > 0
    returned = last.prepared.network_input.sparse_m > 0
    assert drops.any() and returned[around & (last.depth_m > 0)].all()


def test_three_drops_in_line_by_chance_are_neither_spread_nor_remembered():
    in_line = 560 * 16 + np.array([8, 9, 10])
    shots = np.append(in_line, np.arange(425, 580, 20) * 16 + 6)
    frames = walk(room(contrast=0.05), ahead(0), 1)
    frames[0].points_m[shots] = 1.2 * BEAMS[shots]
    memory = Memory()
    (first,) = run(frames, memory)
    assert ((first.ratio > 0) & (first.ratio < 0.5)).sum() == 3
    assert memory.table.returns.depth_m.min() > 1.6


@pytest.mark.parametrize("thing", ["dust", "a pole"])
def test_what_a_livox_flags_is_left_out_unless_it_is_a_thin_obstacle(thing):
    rig = Rig([wall()], elevations_deg=(15, -15, 16))
    shots = thin_things(rig)["pole one shot wide"][0]
    if thing == "dust":  # Too little of it to count as weather.
        shots = np.arange(len(shots)) % 1500 == 1000
    rig = with_returns_at(rig, shots, 2 / np.hypot(*rig.shots.directions[:, :2].T))
    intake, unflagged = rig.intake(), near_returns(rig).sum()
    intake.image(rig.image(), 0)
    (capture,) = intake.cloud(rig.cloud(tag=shots.astype(np.uint8)), 0)
    sparse_m = sparse_of(capture)
    assert unflagged and ((sparse_m > 0) & (sparse_m < 4.5)).sum() == unflagged * (thing != "dust")


@pytest.mark.parametrize("neighbour", [45, 1], ids=["upright edges", "level edges"])
def test_most_mixed_returns_no_longer_float(neighbour):
    rig, rng = Rig([wall(5.5), box(4, 0.8), box(4, -0.8)], above_m=0.1), np.random.default_rng(0)
    range_m = np.linalg.norm(rig.points_m, axis=1)
    near_m = np.minimum(np.roll(range_m, neighbour), np.roll(range_m, -neighbour))
    mixed = (range_m - near_m > 1) & (rng.random(len(range_m)) < 0.6)
    given_m = near_m + (range_m - near_m) * rng.uniform(0.2, 0.8, len(range_m))
    clean_m, sparse_m = (
        sparse_of(captured(each)[0]) for each in (rig, with_returns_at(rig, mixed, given_m))
    )
    assert mixed.sum() > 15 and ((sparse_m > 4.3) & (sparse_m < 5.3)).sum() < 0.5 * mixed.sum()
    assert np.count_nonzero(clean_m) - np.count_nonzero(sparse_m) <= 0.1 * mixed.sum()


def test_two_mixed_returns_in_a_row_are_moved_onto_their_edge():
    rig, rng = Rig([wall(5.5), box(4, 0.8), box(4, -0.8)], above_m=0.1), np.random.default_rng(0)
    range_m = np.linalg.norm(rig.points_m, axis=1)
    near_m = np.min([np.roll(range_m, 45 * shots) for shots in (-2, -1, 1, 2)], axis=0)
    mixed = range_m - near_m > 1
    given_m = near_m + (range_m - near_m) * rng.uniform(0.2, 0.8, len(range_m))
    sparse_m = sparse_of(captured(with_returns_at(rig, mixed, given_m))[0])
    assert mixed.sum() > 30 and ((sparse_m > 4.3) & (sparse_m < 5.3)).sum() < 0.25 * mixed.sum()
