"""What differs on Windows and macOS, as far as Linux can stand in for them."""

import ntpath
import os
import tempfile
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import pytest
import studies

from repscope.errors import InputError
from repscope.ray_app.cluster import connection
from repscope.ray_app.cluster.connection import Cluster
from repscope.ray_app.storage import file_names, files
from repscope.ray_app.storage.groups import finished_groups
from repscope.ray_app.storage.store import Store
from repscope.ray_app.study import engine
from repscope.ray_app.study.model import TRAIN
from repscope.ray_app.study.training import jobs_by_team

WINDOWS = SimpleNamespace(platform="win32")


def test_windows_keeps_its_own_temporary_folder_however_long(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with Cluster(address="auto") as cluster:
        assert cluster.prepare().parent == Path("/tmp")
    monkeypatch.setattr(connection, "sys", WINDOWS)
    with Cluster(address="auto") as cluster:
        assert cluster.prepare().parent == tmp_path


def test_a3c_finishes_where_a_mapped_file_cannot_be_removed(tmp_path, monkeypatch):
    def unlink_unless_mapped(path, missing_ok=False, unlink=Path.unlink):
        if path.name.startswith("repscope-a3c-"):
            raise PermissionError(path)
        unlink(path, missing_ok)

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(Path, "unlink", unlink_unless_mapped)
    small = {"variants": ["rnn"], "seeds": 1, "train.episodes": 2}
    study = engine.load_study(studies.ODOR, small, store := Store(tmp_path / "out"), Cluster())
    ((job,),) = jobs_by_team(study.wanted(TRAIN), store, 1, lambda run: 0.001).values()
    job.warm_up()
    session = job.join(job.create(), 0)
    while not session.work(0, all_joined=True)[1]:
        pass
    session.save()
    assert [group.seeds for group in finished_groups(store, "rnn", 1)] == [[0]]


def test_a_write_waits_for_a_program_that_has_the_file_open(tmp_path, monkeypatch):
    refusals = iter(range(2))

    def replace_once_closed(source, target, replace=os.replace):
        if next(refusals, None) is not None:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_once_closed)
    monkeypatch.setattr(files, "_PAUSES", (0, 0))
    (store := Store(tmp_path)).write("run.json", b"new")
    refusals = iter(range(3))
    with pytest.raises(OSError, match=r"cannot write .*run\.json: Access is denied"):
        store.write("run.json", b"newer")
    assert store.read("run.json") == b"new" and os.listdir(tmp_path) == ["run.json"]


def test_a_variant_that_windows_cannot_store_is_refused_before_any_file(tmp_path, monkeypatch):
    monkeypatch.setattr(file_names, "sys", WINDOWS)
    monkeypatch.setattr(Cluster, "prepare", lambda cluster: None)
    study = {"study": "custom", "env": "CartPole-v1", "variants": {"aux": {}, "no-aux": {}}}
    with pytest.raises(InputError, match=r"no folder named aux\. "):
        engine.run(study, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_files_that_differ_only_in_their_drive_get_two_names(monkeypatch):
    monkeypatch.setattr(file_names, "os", SimpleNamespace(path=ntpath))
    monkeypatch.setattr(file_names, "Path", PureWindowsPath)
    paths = [PureWindowsPath(root, "a.csv") for root in ("C:/", "D:/", "//lab/data/")]
    assert file_names.distinct_tails(paths) == ["C/a.csv", "D/a.csv", "data/a.csv"]
