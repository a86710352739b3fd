import shutil

import pytest

from tests.docs.reader import Reader
from tests.docs.samples import write_samples


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    write_samples(folder := tmp_path_factory.mktemp("samples"))
    return folder


@pytest.fixture
def reader(samples, tmp_path, monkeypatch):
    shutil.copytree(samples, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    with Reader() as reader:
        yield reader
