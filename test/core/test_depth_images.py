import struct

import cv2
import numpy as np
import pytest

from jetson_completion_core.depth_images import read_depth, read_rgb, write_rgb
from jetson_completion_core.errors import DataError

PICTURE = np.arange(144, dtype=np.uint8).reshape(6, 8, 3) + 100


@pytest.mark.parametrize("read", [read_rgb, read_depth])
def test_a_small_file_that_claims_a_huge_picture_is_refused_from_its_header(read, tmp_path):
    png, jpeg = (bytearray(cv2.imencode(suffix, PICTURE)[1]) for suffix in (".png", ".jpg"))
    struct.pack_into(">II", png, 16, 30000, 30000)
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 30000, 30000)
    tiff = cv2.imencode(".tiff", PICTURE)[1].tobytes()
    for content, cause in (png, "30000x30000"), (jpeg, "30000x30000"), (tiff, "PNG or JPEG"):
        (tmp_path / "a.png").write_bytes(content)
        with pytest.raises(DataError, match=cause):
            read(tmp_path / "a.png")


def test_twelve_bit_files_and_upper_case_suffixes(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), PICTURE[..., ::-1].astype(np.uint16) << 4)
    write_rgb(tmp_path / "B.PNG", read_rgb(tmp_path / "a.png"))
    assert (read_rgb(tmp_path / "B.PNG") == PICTURE).all()


def test_a_file_too_large_for_a_picture_is_refused_unread(tmp_path, monkeypatch):
    with (tmp_path / "mask.png").open("wb") as stream:
        stream.truncate(4 << 30)
    monkeypatch.delattr(np, "fromfile")
    with pytest.raises(DataError, match="too large for a picture"):
        read_depth(tmp_path / "mask.png")
