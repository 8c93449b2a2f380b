import numpy as np
import pytest

pytest.importorskip("scipy")

from jetson_completion_core.datasets import open_dataset
from jetson_completion_core.datasets.frame import PointFrame
from jetson_completion_core.datasets.kitti_object import write_frame
from jetson_completion_core.simulation.drive import Drive, DriveSettings


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    """Seven frames at 12 m/s with their exact depth, and then one of another street."""
    folder, truths_m = tmp_path_factory.mktemp("drive"), []

    def path_of(name):
        (folder / name).parent.mkdir(exist_ok=True)
        return folder / name

    for seed, seconds in ((0, 0.7), (1, 0.1)):
        drive = Drive(DriveSettings(seed, seconds, 12, width=512, height=160, beams=64))
        for start_s in drive.sweep_times_s:
            points_m, (rgb, truth_m) = drive.sweep(start_s)[0], drive.render(start_s + 0.05)
            frame = PointFrame(rgb, points_m, drive.camera, drive.camera_from_lidar)
            write_frame(path_of, f"{len(truths_m)}", frame, truth_m)
            truths_m.append(truth_m)
    return folder, truths_m


def test_accumulated_sweeps_give_denser_labels_that_are_true(drive, cli, tmp_path):
    folder, truths_m = drive
    cli("label", folder, "--out", tmp_path, "--sweeps", 3)
    before, labelled = open_dataset(folder), open_dataset(tmp_path)
    frame, truth_m = labelled.read("3"), truths_m[3]

    def errors_m(depth_m):
        return np.abs(depth_m - truth_m)[(depth_m > 0) & (truth_m > 0)]

    assert np.count_nonzero(frame.truth_m) > 2.5 * np.count_nonzero(frame.sparse_m)
    assert np.median(errors_m(frame.truth_m)) < 0.08
    assert (errors_m(frame.truth_m) > 1).mean() < 0.06
    assert np.median(errors_m(frame.sparse_m)) < 0.9 * np.median(
        errors_m(before.read("3").sparse_m)
    )

    other_street = labelled.read("7")
    assert (other_street.truth_m == 0)[other_street.sparse_m == 0].all()
    assert "add --overwrite" in cli("label", folder, "--out", tmp_path, status=1)


def test_a_layout_without_scans_is_refused_by_name(cli, tmp_path):
    assert "no whole scans" in cli("label", "generated:rooms:1", "--out", tmp_path / "x", status=1)
    assert not (tmp_path / "x").exists()
