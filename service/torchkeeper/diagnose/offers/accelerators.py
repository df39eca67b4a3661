"""Offers to mend an accelerator, or to do without it."""

from torchkeeper.diagnose.offers.flags import set_flags
from torchkeeper.diagnose.offers.hook import set_defaults
from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.offers.packages import install
from torchkeeper.knowledge import accelerators, fact_queries, releases
from torchkeeper.knowledge.variables import CACHE_VARIABLES
from torchkeeper.model import Facts, Fix, Goal, digest


def turn_off(facts: Facts, name: str, goal: Goal | None = None) -> list[Fix]:
    label, use = accelerators.TABLE[name].label, accelerators.use_of(facts, name)
    if flag := accelerators.flag_for(facts, name):
        return [set_flags(facts, (), [flag], goal)]
    why = accelerators.in_use(facts).get(name)
    if why == accelerators.BY_NODE:
        return [
            manual(f"Do without {label}", "In your workflow, bypass the node that turns it on, or disable it there.")
        ]
    if why and use and use.off:
        return [set_flags(facts, use.off[:1], (), goal)]
    return [install(f"Remove {name}", remove=[name])] if why and facts.app is None and goal is None else []


def matching_triton(facts: Facts) -> list[Fix]:
    """AMD's and Intel's builds bring a Triton of their own."""
    torch = facts.fingerprint.torch
    wanted, other = ("triton-windows", "triton") if facts.platform == "windows" else ("triton", "triton-windows")
    version = releases.companion_specifier(wanted, torch.version) if torch and torch.backend == "cuda" else None
    if version is None:
        return []
    remove = [other] if other in facts.fingerprint.packages else []  # the two share a folder
    return [install("Install the Triton made for this torch", wanted + version, remove=remove)]


def new_cache(facts: Facts) -> Fix:
    """Other environments share the old one, and it may be sound for them."""
    if facts.environment is None:
        return manual("Delete the caches", "They are .triton in your home folder, and torchinductor_* in TEMP.")
    variables = fact_queries.variables(facts)
    old = [variables.get(name) for name in CACHE_VARIABLES]
    folder = facts.environment.prefix / f"compiled-{digest(old)[:4]}"
    values = {name: str(folder / name.partition("_")[0].lower()) for name in CACHE_VARIABLES}
    is_users = any(name in facts.launch.variables for name in values)
    return set_defaults("Set the cache aside, and begin a new one", values, "ask" if is_users else "safe", is_users)


def python_headers(facts: Facts) -> Fix:
    version = facts.python_version or "of the same version"
    if facts.platform == "linux":
        package = f"python{facts.python_version or 3}"
        return manual(
            "Install Python's headers",
            f"On Debian or Ubuntu, run: sudo apt install {package}-dev",
            f"On Fedora, run: sudo dnf install {package}-devel",
        )
    return manual(
        "Add Python's include and libs folders",
        f"Install Python {version} from python.org.",
        "Copy its include and libs folders into the folder that holds this app's python.exe.",
    )


def compiler(facts: Facts) -> Fix:
    if facts.platform == "linux":
        return manual(
            "Install a C compiler",
            "On Debian or Ubuntu, run: sudo apt install build-essential",
            "On Fedora, run: sudo dnf install gcc gcc-c++",
        )
    return manual(
        "Install a C compiler",
        "Triton brings its own from 3.2 on. If the variable CC is set in Windows' settings, remove it.",
        "Otherwise install Microsoft's Build Tools for Visual Studio, with Desktop development with C++.",
    )
