import subprocess
import sys
from pathlib import Path

from torchkeeper.system import loaded


def test_another_processs_libraries_are_listed_while_it_lives():
    code = "import psutil._psutil_%s as m, os; print(os.getpid(), m.__file__, flush=True); input()"
    command = [sys.executable, "-X", "utf8", "-c", code % ("windows" if sys.platform == "win32" else "linux")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as child:
        pid, library = child.stdout.readline().strip().split(" ", 1)
        assert Path(library).name in {Path(path).name for path in loaded.libraries(int(pid))}
        child.communicate("\n")
    assert loaded.libraries(int(pid)) == []
