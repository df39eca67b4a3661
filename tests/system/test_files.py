import pytest

from torchkeeper.system import files


@pytest.mark.parametrize(
    ("long", "usual"),
    [(r"\\?\C:\app", r"C:\app"), (r"\\?\UNC\nas\share\app", r"\\nas\share\app"), ("/home/a b", "/home/a b")],
)
def test_a_long_windows_path_is_shown_in_its_usual_form(long, usual):
    assert files.ordinary(long) == usual
