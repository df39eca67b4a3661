import hashlib
import subprocess
import sys

PROGRAM = """
import sys
from torchkeeper.system import _openssl
def show():
    import hashlib, hmac, secrets
    print("_hashlib" in sys.modules, hashlib.new("sha256", b"a").hexdigest(), hmac.compare_digest("a", "a"))
_openssl.put_off()
show()
_openssl.load()
show()
"""


def test_hashes_are_the_same_before_and_after_it_is_loaded():
    said = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    expected = hashlib.sha256(b"a").hexdigest()
    assert (said.stdout.split(), said.stderr) == (["False", expected, "True", "True", expected, "True"], "")
