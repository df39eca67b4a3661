import pytest

from tests.repair.code.studio import Studio
from tests.support import crashing


@pytest.fixture
def studio(tmp_path, monkeypatch):
    crashing.hide_processes(monkeypatch)
    return Studio(tmp_path)
