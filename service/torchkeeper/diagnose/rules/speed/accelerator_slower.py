"""A compile back end runs a small network slower than plain torch."""

from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.model import Facts, Finding
from torchkeeper.wording import duration, listing, nonempty

_SLOWER_RATIO = 1.2


def judge(facts: Facts) -> Judgement:
    times = facts.probe.accelerators if facts.probe else {}
    if "eager" not in times or len(times) < 2 or (facts.measurement and facts.measurement.inconclusive):
        return UNKNOWN
    slower = [name for name, seconds in times.items() if seconds > times["eager"] * _SLOWER_RATIO]
    if not slower:
        return PASS
    launch = facts.measurement.kernels.get("launch") if facts.measurement else None
    return Finding(
        "info",
        f"Compiling with {listing(slower)} makes a small network slower here",
        "Compile nodes can cost time instead of saving it. Larger models may still gain: time yours both ways.",
        nonempty(
            *(f"{name}: {duration(seconds)} a run." for name, seconds in times.items()),
            f"Starting one operation takes this CPU {duration(launch.median_s)}." if launch else None,
        ),
        (manual("Try without compiling", "Run your workflow with and without the compile node, and keep the faster."),),
        basis=repr(slower),
    )


RULE = Rule("accelerator-slower", judge)
