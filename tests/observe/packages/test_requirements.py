import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement

from torchkeeper.observe.packages import requirement_files

MESSY = """\
# a comment, é
Pillow >= 10.3 # why
diffusers[torch]==0.32.2 \\
    --hash=sha256:00
pywin32; sys_platform == 'darwin'
scipy; python_version >= '3.8'
--extra-index-url https://wheels.example/simple
git+https://code.example/clip.git
sam2 @ https://code.example/sam2.zip
./local-1.0-py3-none-any.whl
==== nonsense
-r more.txt
-r requirements.txt
-r ../outside.txt
"""


@pytest.fixture
def environment(make_venv):
    return make_venv().environment


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")]
)
def test_a_messy_file_is_read_as_far_as_it_can_be(environment, tmp_path, encoding, end):
    file = tmp_path / "node/requirements.txt"
    file.parent.mkdir()
    file.write_bytes(MESSY.replace("\n", end).encode(encoding))
    file.with_name("more.txt").write_text("einops")
    (tmp_path / "outside.txt").write_text("outside")
    needs = requirement_files.read(file, environment)
    unmet = requirement_files.unmet(needs.requirements, {"pillow": "9.5", "einops": "0.8"})
    assert [(item.requirement, item.installed, item.has_address) for item in unmet] == [
        ("pillow>=10.3", "9.5", False),
        ("diffusers[torch]==0.32.2", None, False),
        ("scipy", None, False),
        ("sam2", None, True),
        ("outside", None, False),
    ]
    assert (len(needs.requirements), len(needs.unused_lines)) == (6, 3)


pieces = st.sampled_from([*"a1 -=;@#[]'\\\n\t\0é", "--index-url", "-r ", "https://x/", "==1", ">=", "os_name", "~="])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.binary() | st.lists(pieces).map("".join).map(str.encode))
def test_only_names_and_versions_come_out(environment, tmp_path, raw):
    file = tmp_path / "requirements.txt"
    file.write_bytes(raw)
    for item in requirement_files.unmet(requirement_files.read(file, environment).requirements, {"a": "1"}):
        wanted = Requirement(item.requirement)
        assert (wanted.url, wanted.marker) == (None, None) and item.requirement[0].isalnum()
