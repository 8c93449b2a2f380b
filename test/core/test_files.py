import shutil

import pytest

from jetson_completion_core.errors import DataError
from jetson_completion_core.files import Results, write_atomically


def write(folder, files, overwrite=True, failure=None, **options):
    with Results(folder, "test", overwrite, **options) as results:
        for name, text in files.items():
            results.path(name).write_text(text)
        if failure:
            raise failure


def content(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".json"]
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_only_own_unchanged_files_are_replaced(tmp_path):
    write(tmp_path, {"a/1": "old", "a/2": "old", "edited": "old"})
    theirs = {"a/3": "theirs", "edited": "new"}
    for name, text in theirs.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(DataError, match="add --overwrite"):
        write(tmp_path, {"b": "new"}, overwrite=False)
    for name in theirs:
        with pytest.raises(DataError, match="was not written by `test`"):
            write(tmp_path, {name: "ours"})
    write(tmp_path, {"a/1": "new"})
    assert content(tmp_path) == {"a/1": "new", **theirs}
    write(tmp_path, {"b": "new"}, overwrite=False, merge=True)
    write(tmp_path, {"a/1": "newer"}, merge=True)
    assert content(tmp_path) == {"a/1": "newer", "b": "new", **theirs}


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failure_leaves_the_earlier_results(failure, tmp_path):
    write(tmp_path, {"a": "old"})
    with pytest.raises(failure):
        write(tmp_path, {"a": "new", "b": "new"}, failure=failure, keep_interrupted=True)
    assert content(tmp_path) == {"a": "old"} and len(list(tmp_path.iterdir())) == 2


def test_a_failed_first_run_leaves_no_folder(tmp_path):
    with pytest.raises(OSError):
        write(tmp_path / "new/out", {"a": "new"}, failure=OSError)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("failing_move", range(6))
def test_a_swap_that_fails_half_way_is_undone(failing_move, tmp_path, monkeypatch):
    def move(source, target):
        if next(moves) == failing_move:
            raise PermissionError
        real(source, target)

    write(tmp_path, {"a": "old", "b": "old"})
    real, moves = shutil.move, iter(range(99))
    monkeypatch.setattr(shutil, "move", move)
    with pytest.raises(PermissionError):
        write(tmp_path, {"a": "new", "c": "new"})
    assert content(tmp_path) == {"a": "old", "b": "old"}
    write(tmp_path, {"a": "new"})
    assert content(tmp_path) == {"a": "new"}


def test_a_full_disk_names_the_file_and_keeps_the_old_one(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "a").write_text("old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=f"No space left on device: '{tmp_path}/a'"):
        write_atomically(tmp_path / "a", b"new")
    assert content(tmp_path) == {"a": "old"}
