import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import tastemaker as tm
from tastemaker.store.folder import ModelFolder


@pytest.fixture(scope="module")
def recommender():
    return tm.train(pa.table({"user_id": [1, 1, 2, 3], "item_id": ["a", "b", "a", "c"]}), "als")


def test_a_version_is_json_and_mapped_arrays(recommender, tmp_path):
    recommender.save(tmp_path)
    assert {file.suffix for file in ModelFolder(tmp_path).path_of().iterdir()} == {".json", ".npy"}
    assert isinstance(tm.load(tmp_path).model.item_factors.base, np.memmap)


def test_old_versions_go_and_an_open_one_keeps_working(recommender, tmp_path):
    recommender.save(tmp_path)
    first = tm.load(tmp_path)
    with ThreadPoolExecutor(4) as savers:
        list(savers.map(lambda _: recommender.save(tmp_path, keep=2), range(8)))
    assert [version[:6] for version in ModelFolder(tmp_path).versions()] == ["000008", "000009"]
    assert first.recommend(2) == tm.load(tmp_path).recommend(2)


@pytest.mark.parametrize("fault", ["os.kill(os.getpid(), 9)", "open('/dev/full', 'wb', 0).write(b'x')"])
def test_a_killed_save_or_a_full_disk_leaves_the_last_version_and_no_lock(recommender, tmp_path, fault):
    recommender.save(tmp_path)
    before = recommender.version
    program = f"""
import os, pathlib
from tastemaker.store.folder import ModelFolder
ModelFolder(pathlib.Path({str(tmp_path)!r})).add(lambda draft: ((draft / "half.npy").touch(), {fault}))
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode != 0
    assert tm.load(tmp_path).version == before
    recommender.save(tmp_path)
    assert not list(tmp_path.rglob("half.npy"))


def test_a_missing_damaged_or_newer_model_is_named(recommender, tmp_path):
    with pytest.raises(tm.UserError, match="no model in"):
        tm.load(tmp_path)
    recommender.save(tmp_path)
    version = ModelFolder(tmp_path).path_of()
    (version / "model.item_factors.npy").write_bytes(b"cut short")
    with pytest.raises(tm.UserError, match=r"item_factors\.npy is missing or damaged"):
        tm.load(tmp_path)
    (version / "manifest.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(tm.UserError, match="format 99"):
        tm.load(tmp_path)


def test_a_users_own_file_is_not_overwritten(recommender, tmp_path):
    (tmp_path / "current").write_text("mine")
    with pytest.raises(tm.UserError, match="another folder"):
        recommender.save(tmp_path)
    assert (tmp_path / "current").read_text() == "mine"
