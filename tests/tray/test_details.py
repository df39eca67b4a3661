import pytest

from tests.support.running import cli
from torchkeeper.errors import TorchkeeperError
from torchkeeper_tray.performer import write_report


def test_details_writes_the_page_of_one_environment_or_of_all(cpu_venv):
    cli("watch", cpu_venv, expect=0)
    for prefix in (str(cpu_venv.prefix), None):
        assert "<h2>studio</h2>" in write_report(prefix).read_text(encoding="utf-8")


def test_a_report_that_cannot_be_made_gives_the_reason(tmp_path):
    with pytest.raises(TorchkeeperError, match="vanished"):
        write_report(str(tmp_path / "vanished"))
