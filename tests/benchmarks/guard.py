"""What the guard adds to each start of Python, and to an install: python -m tests.benchmarks.guard"""

from statistics import median

from tests.benchmarks.scratch import scratch, seconds
from tests.support import installers, wheels
from tests.support.environments import Venv


def compare(what, commands, rounds, **options):
    """The two take turns, so that a busy moment hits both."""
    pairs = [[seconds(command, check=True, **options) for command in commands] for _ in range(rounds)]
    plain, more = median(pair[0] for pair in pairs), median(pair[1] - pair[0] for pair in pairs)
    print(f"{what}: {more * 1000:+.2f} ms on {plain * 1000:.1f} ms, {1 + more / plain:.2f}x")


def main():
    with scratch() as folder:
        torch, offer = wheels.torch(folder / "offer"), folder / "offer"
        wheels.wheel(offer, "easy", "1", requires=["torch"])
        plain, guarded = (Venv(folder / name / "venv").install(torch) for name in ("a", "b"))
        installers.guard_on(guarded)
        (folder / "script.py").touch()
        for what, words in (("python -c pass", ["-c", "pass"]), ("a script", [folder / "script.py"])):
            compare(what, [[venv.python, *words] for venv in (plain, guarded)], 300)
        for name in ("pip", "uv"):
            installers.unpack(name, folder / name)
            both = [installers.Installer(name, folder / name, venv, offer) for venv in (plain, guarded)]
            compare(f"{name} install", [each.install_command("easy") for each in both], 15, env=both[0].variables())


if __name__ == "__main__":
    main()
