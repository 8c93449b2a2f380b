import cv2
import numpy as np
import pytest

from jetson_completion_core.datasets import open_dataset
from jetson_completion_core.depth_images import read_depth, write_depth, write_rgb
from jetson_completion_core.errors import DataError

RGB = (np.mgrid[:40, :72, :3].sum(axis=0) + 60).astype(np.uint8)
TRUTH_M = np.tile((256 / np.linspace(1 / 12, 1 / 6, 40)).round()[:, None] / 256, (1, 72))
SPARSE_M = TRUTH_M * (np.arange(40) % 4 == 0)[:, None]
DRIVE = "2011_09_26_drive_0001_sync"


def kitti_download(root, annotated=".", velodyne=".", raw="raw"):
    for camera in ("image_02", "image_03"):
        write_depth(
            root / annotated / f"train/{DRIVE}/proj_depth/groundtruth/{camera}/0000000005.png",
            TRUTH_M,
        )
        write_depth(
            root / velodyne / f"train/{DRIVE}/proj_depth/velodyne_raw/{camera}/0000000005.png",
            SPARSE_M,
        )
        write_rgb(root / raw / f"2011_09_26/{DRIVE}/{camera}/data/0000000005.png", RGB)
    return root / annotated / "train"


@pytest.mark.parametrize(
    "folders", [(), ("data_depth_annotated", "data_depth_velodyne", "kitti_raw")]
)
def test_kitti_as_downloaded_is_joined_with_the_raw_images(tmp_path, folders):
    frames = list(open_dataset(kitti_download(tmp_path, *folders)))
    assert [frame.name for frame in frames] == [f"{DRIVE}/image_0{n}/0000000005" for n in (2, 3)]
    assert (
        (frames[0].rgb == RGB).all()
        and (frames[0].sparse_m == SPARSE_M).all()
        and (frames[0].truth_m == TRUTH_M).all()
    )


def test_a_wrong_folder_says_what_was_expected_and_found(tmp_path):
    with pytest.raises(DataError, match="raw drives so that .*image_02/data"):
        open_dataset(kitti_download(tmp_path, raw="elsewhere"))
    with pytest.raises(DataError, match="name .*train"):
        open_dataset(tmp_path)
    with pytest.raises(DataError, match="Found: 2011_09_26/.*Expected.*KITTI object"):
        open_dataset(tmp_path / "elsewhere")


def test_nyu_follows_its_protocol(tmp_path):
    h5py = pytest.importorskip("h5py")
    (tmp_path / "kitchen").mkdir()
    with h5py.File(tmp_path / "kitchen/00001.h5", "w") as stored:
        stored["rgb"], stored["depth"] = (
            np.zeros((3, 480, 640), np.uint8),
            1 + np.mgrid[:480, :640][1] / 100,
        )
    frame, again = (open_dataset(tmp_path).read("kitchen/00001") for _ in range(2))
    assert (frame.rgb.shape, np.count_nonzero(frame.sparse_m)) == ((228, 304, 3), 500)
    assert frame.truth_m[0, 0] == pytest.approx(1.16)
    assert (frame.sparse_m == again.sparse_m).all()


def test_complete_writes_a_submission_for_the_test_set_and_keeps_earlier_results(cli, tmp_path):
    write_rgb(tmp_path / "test/image/0000000000.png", RGB)
    write_depth(tmp_path / "test/velodyne_raw/0000000000.png", SPARSE_M)
    command = "complete", tmp_path / "test", "--out", tmp_path / "out"
    cli(*command)
    depth_m = read_depth(tmp_path / "out/depth/0000000000.png")
    assert depth_m.min() > 0 and np.abs(depth_m / TRUTH_M - 1).mean() < 0.02
    assert cv2.imread(str(tmp_path / "out/preview/0000000000.png")).shape == RGB.shape
    assert "add --overwrite" in cli(*command, status=1)
    cli(*command, "--overwrite")
    assert "has no ground truth" in cli("evaluate", tmp_path / "test", status=1)


def test_an_8_bit_png_is_refused_and_300_m_does_not_wrap(tmp_path):
    cv2.imwrite(str(tmp_path / "eight.png"), RGB[..., 0])
    with pytest.raises(DataError, match="eight.png is 8-bit"):
        read_depth(tmp_path / "eight.png")
    write_depth(tmp_path / "far.png", np.array([[300, np.nan, 0.001, np.inf]]))
    assert read_depth(tmp_path / "far.png")[0] == pytest.approx(
        [255.996, 0, 1 / 256, 255.996], abs=1e-3
    )


def test_a_full_disk_leaves_the_earlier_file_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    write_depth(tmp_path / "depth.png", TRUTH_M)
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        write_depth(tmp_path / "depth.png", SPARSE_M)
    assert [path.name for path in tmp_path.iterdir()] == ["depth.png"]
    assert (read_depth(tmp_path / "depth.png") == TRUTH_M).all()


@pytest.mark.parametrize(
    ("folder", "count", "beams"),
    [("kitti_train", 99, 35), ("kitti_raw", 10, 35), ("other_rigs", 2, 10)],
)
def test_real_scans_come_with_their_beams(data, folder, count, beams):
    dataset = open_dataset(data / folder)
    frame = dataset.read(dataset.names[0])
    assert len(dataset) == count
    assert ((frame.beams >= 0) == (frame.sparse_m > 0)).all()
    assert beams <= len(np.unique(frame.beams)) <= 65


def test_generated_scans_agree_with_the_exact_depth_except_where_they_see_past_an_edge():
    for name in ("generated:streets:1", "generated:rooms:1"):
        frame = next(iter(open_dataset(name)))
        both = (frame.sparse_m > 0) & (frame.truth_m > 0)
        ratio = frame.sparse_m[both] / frame.truth_m[both]
        assert np.median(np.abs(ratio - 1)) < 0.03
        assert (ratio > 1.2).any()
