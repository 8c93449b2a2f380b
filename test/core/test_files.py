import itertools
import subprocess
import sys

import pytest

from jetson_completion_core.errors import DataError
from jetson_completion_core.files import ResultFile, Results, write_atomically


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


KILLED = """
import os, sys
from pathlib import Path
from jetson_completion_core.files import Results

steps = iter(range(int(sys.argv[2]), -1, -1))
def audit(event, arguments):
    if event in ("os.rename", "os.remove") and not next(steps):
        os._exit(9)
with Results(Path(sys.argv[1]), "test", True) as results:
    for name in "ac":
        results.path(name).write_text("new")
    sys.addaudithook(audit)
"""


def test_a_kill_at_any_step_of_the_swap_leaves_the_old_results_or_the_new(tmp_path):
    old, new, outcomes = {"a": "old", "b": "old"}, {"a": "new", "c": "new"}, []
    for step in itertools.count():
        folder = tmp_path / str(step)
        write(folder, old)
        if not subprocess.run([sys.executable, "-c", KILLED, folder, str(step)]).returncode:
            break
        assert (folder / "a").exists()
        write(folder, {})
        outcomes.append(content(folder))
        write(folder, {"a": "next"})
        assert content(folder) == {"a": "next"} and len(list(folder.iterdir())) == 2
    assert outcomes[0] == old and outcomes.count(old) + outcomes.count(new) == len(outcomes)
    assert outcomes.count(new) >= 4


def test_a_second_run_into_a_folder_is_refused_at_its_start(tmp_path):
    with Results(tmp_path, "test", True) as first:
        first.path("a").write_text("first")
        with pytest.raises(DataError, match="another run is writing into"):
            Results(tmp_path, "other", True).__enter__()
    assert content(tmp_path) == {"a": "first"}


def test_single_files_share_their_folder_and_its_manifest(tmp_path):
    for text in "first", "second":
        with ResultFile(tmp_path / "a", "test") as a, ResultFile(tmp_path / "b", "test") as b:
            a.write_text(text)
            b.write_text(text)
    assert content(tmp_path) == {"a": "second", "b": "second"}


def test_a_full_disk_names_the_file_and_keeps_the_old_one(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "a").write_text("old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match=f"No space left on device: '{tmp_path}/a'"):
        write_atomically(tmp_path / "a", b"new")
    assert content(tmp_path) == {"a": "old"}
