"""The fixes that rules offer."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

from torchkeeper.knowledge import amd, cudnn, derive, releases
from torchkeeper.knowledge._apps import profile_of
from torchkeeper.knowledge.tables import numbers, variant_of
from torchkeeper.model import Arm, Facts, FailedFix, Finding, Fix, Gpu, Hardware, Hook, RestorePoint, Safety
from torchkeeper.wording import listing, local_time

_BUILDS_TO_TRY = 12
AGAIN = "Try again: "
OWN_LIBRARIES_FIRST = Fix(
    "hook",
    "Make torch's own libraries win",
    "safe",
    ("Load this environment's own NVIDIA libraries first, whenever torch is imported here.",),
    hook=Hook(preload=True),
)


def manual(summary: str, *steps: str) -> Fix:
    return Fix("manual", summary, "manual", steps)


def run_apps_installer() -> Fix:
    return manual("Install torch again", "Run your app's own installer or updater, and let it finish.")


def ask_for_help() -> Fix:
    return manual(
        "Repair it with the app's own tools",
        *run_apps_installer().steps,
        "If the problem stays, ask in the app's forum, and paste what `torchkeeper report --markdown` prints.",
    )


def setting_line(facts: Facts, name: str, value: str) -> str:
    """A line for the script that starts the app."""
    return f"{'set' if facts.platform == 'windows' else 'export'} {name}={value}"


def pip_command(facts: Facts, *arguments: str) -> str:
    """A line to paste into cmd.exe or a Unix shell."""
    words = [str(facts.environment.python) if facts.environment else "python", "-m", "pip", *arguments]
    if facts.platform == "windows":
        return " ".join(word if re.fullmatch(r"[\w.:/\\+=-]+", word) else f'"{word}"' for word in words)
    return shlex.join(words)


def build_command(facts: Facts, build: str) -> str:
    companions: list[str] = [name for name in ("torchvision", "torchaudio") if name in facts.fingerprint.packages]
    if facts.app and facts.is_from_log and not companions:  # a start-up log lists no packages
        companions = list(profile_of(facts.app).companions)
    index = releases.index_for(variant_of(build))
    return pip_command(facts, "install", "--upgrade", f"torch=={build}", *companions, "--index-url", index)


def install_build(facts: Facts, builds: Sequence[str]) -> Fix:
    steps = (
        f"Download torch {builds[0]} and the matching versions of its libraries and companions.",
        "Swap them in and test them. If anything is worse, the old files come back by themselves.",
    )
    size = releases.download_bytes(builds[0])
    return Fix("build", f"Install torch {builds[0]}", "ask", steps, size, builds=tuple(builds[:_BUILDS_TO_TRY]))


def fitting_builds(facts: Facts, gpu: Gpu | None) -> list[str]:
    torch = facts.fingerprint.torch
    if torch is None or gpu is None or facts.platform is None:
        return []
    hardware = facts.hardware or Hardware()
    builds = releases.fitting_builds(torch.version, gpu, hardware, facts.platform, facts.python_version)
    return [build for build in builds if build != torch.version]


def right_build(facts: Facts, gpu: Gpu | None) -> Fix:
    builds = fitting_builds(facts, gpu)
    if builds:
        return install_build(facts, builds)
    if gpu and gpu.vendor == "amd":
        return manual(
            "Install a ROCm build of torch made for your card",
            f"AMD publishes builds per chip. Yours is {gpu.gfx or 'not known'}.",
            "Follow the AMD section of your app's install guide.",
        )
    return manual(
        "Install a torch build that fits your card and driver",
        "Update your graphics driver, then pick a build at https://pytorch.org/get-started/locally/.",
        "For a card older than the RTX 20 series, choose CUDA 12.6 or lower; for an RTX 50, 12.8 or higher.",
    )


def install(summary: str, *requirements: str, remove: Sequence[str] = ()) -> Fix:
    steps = [f"Remove {listing(remove)}."] if remove else []
    steps += [f"Download and install {listing(requirements)}."] if requirements else []
    return Fix("packages", summary, "ask", tuple(steps), install=requirements, remove=tuple(remove))


def swap_cudnn(facts: Facts, minimum: str | None = None) -> Fix:
    needs, present = derive.cudnn_needs(facts), facts.fingerprint.cudnn
    fitting = [v for v in (cudnn.candidates(needs) if needs else []) if numbers(v) >= numbers(minimum)]
    if needs is None or not fitting or (present and present.layout == "static"):
        return right_build(facts, derive.torch_card(facts))
    version = cudnn.short(fitting[0])
    steps = (f"Download cuDNN {version} and swap it in for the present one.", "Test it, and keep it only if it works.")
    size = cudnn.download_bytes(needs.cuda_major)
    return Fix("cudnn", f"Switch to cuDNN {version}", "safe", steps, size, minimum_cudnn=minimum)


def set_defaults(summary: str, values: Mapping[str, str], safety: Safety = "safe", overrule: bool = False) -> Fix:
    steps = tuple(f"Start this environment with {name}={value}." for name, value in values.items())
    return Fix("hook", summary, safety, steps, hook=Hook(dict(values), tuple(values) if overrule else ()))


def drop_variables(names: Sequence[str]) -> Fix:
    steps = (f"Ignore {listing(names, 9)} whenever this environment's Python starts. Other programs still see it.",)
    return Fix("hook", f"Turn off {listing(names)}", "ask", steps, hook=Hook(dropped=tuple(names)))


def restore(point: RestorePoint) -> Fix:
    steps = (f"Bring back torch {point.torch} and its companions as they were on {local_time(point.saved_at)}.",)
    size = None if point.linked else releases.download_bytes(point.torch)
    return Fix("restore", "Go back to the last good torch", "safe" if point.linked else "ask", steps, size)


def _reinstall_command(facts: Facts, requirements: tuple[str, ...]) -> str:
    """Without torch's own index, pip fetches the CPU build on Windows."""
    variant = derive.torch_variant(facts)
    is_torchs = all(re.match(r"torch(vision|audio)?(?![\w-])", requirement) for requirement in requirements)
    index = ("--index-url", releases.index_for(variant)) if is_torchs and releases.backend_of(variant) else ()
    return pip_command(facts, "install", "--force-reinstall", "--no-deps", *requirements, *index)


def _cudnn_copy_step(facts: Facts) -> list[str]:
    """A torch that bundles cuDNN never looks at the package that pip installs."""
    present = facts.fingerprint.cudnn
    if not (present.layout == "bundled" if present and present.layout else facts.platform == "windows"):
        return []
    source = "nvidia/cudnn/bin" if facts.platform == "windows" else "nvidia/cudnn/lib"
    return [f"Then, in site-packages, move the cuDNN files out of torch/lib and copy in those from {source}."]


def as_settings(facts: Facts, fix: Fix) -> Fix:
    """A fix to variables as steps to take, for a machine that torchkeeper cannot reach."""
    if fix.kind == "miopen":
        switch = {name: "1"} if (name := profile_of(facts.app).miopen_switch) else {}
        hook, last = Hook(switch | amd.FAST_DEFAULTS), ["Time a job both ways, and keep the faster."]
    elif fix.hook and (fix.hook.defaults or fix.hook.dropped):
        hook, last = fix.hook, []
    else:
        return replace(fix, safety="manual")
    added = [f"In the script that starts the app, add: {setting_line(facts, *item)}" for item in hook.defaults.items()]
    removed = [f"Remove {name} from wherever it is set." for name in hook.dropped if name not in hook.defaults]
    return manual(fix.summary, *removed, *added, *last)


def as_commands(facts: Facts, fix: Fix) -> Fix:
    """The same fix as commands to type, for files that are not torchkeeper's to change."""
    torch, needs = facts.fingerprint.torch, derive.cudnn_needs(facts)
    oldest_cudnn = fix.minimum_cudnn or (needs.compiled if needs else "")
    if facts.fingerprint.owner == "conda" and facts.environment:
        prefix = str(facts.environment.prefix)
        conda = "conda install --prefix " + (f'"{prefix}"' if facts.platform == "windows" else shlex.quote(prefix))
        if fix.kind == "cudnn":
            commands = [f'{conda} "cudnn>={oldest_cudnn}"']
        elif fix.kind == "build":
            commands = [f"{conda.replace('install', 'remove', 1)} pytorch", build_command(facts, fix.builds[0])]
        else:
            wanted = ['"' + item.replace("torch==", "pytorch==").partition("+")[0] + '"' for item in fix.install]
            commands = [f"{conda} --force-reinstall {' '.join(wanted or ['pytorch'])}"]
        return manual(fix.summary, "conda manages these files, so run:", *commands)
    if fix.kind == "build":
        commands = [build_command(facts, fix.builds[0])]
    elif fix.kind == "cudnn" and torch and torch.cuda and oldest_cudnn:
        wanted_cudnn = f"nvidia-cudnn-cu{numbers(torch.cuda)[0]}>={oldest_cudnn},<{numbers(oldest_cudnn)[0] + 1}"
        if fix.exact_cudnn:
            wanted_cudnn = f"nvidia-cudnn-cu{numbers(torch.cuda)[0]}=={cudnn.short(fix.exact_cudnn)}.*"
        commands = [pip_command(facts, "install", "--no-deps", wanted_cudnn), *_cudnn_copy_step(facts)]
    else:
        commands = [pip_command(facts, "uninstall", *fix.remove)] if fix.remove and fix.kind == "packages" else []
        if fix.install or not commands:
            commands.append(_reinstall_command(facts, fix.install or ("torch",)))
    return manual(fix.summary, "With the app closed, and the rights to change that folder, run:", *commands)


def is_trial_of(fix: Fix, arm: Arm) -> bool:
    hook = fix.hook or Hook()
    return bool(set(arm.dropped) & set(hook.dropped) or (arm.preload and hook.preload))


def after_failure(finding: Finding, failed: FailedFix) -> Finding:
    """The fix that failed goes last, and asks first. If no other is left, steps take its place."""
    fix = next((fix for fix in finding.fixes if fix.summary == failed.summary and fix.safety != "manual"), None)
    if fix is None:
        return finding
    others = [other for other in finding.fixes if other is not fix]
    if all(other.has_failed for other in others):
        others.insert(0, ask_for_help())
    said = f'"{fix.summary}" was tried. {failed.reason}'
    again = replace(fix, summary=AGAIN + fix.summary, safety="ask", steps=(said, *fix.steps), has_failed=True)
    return replace(finding, evidence=(*finding.evidence, said), fixes=(*others, again))


def miopen_trial(summary: str) -> Fix:
    steps = (
        "Time a few MIOpen settings on your card, each in a process of its own. This can take some minutes.",
        "Make the fastest this environment's default. If none is faster, nothing changes.",
    )
    return Fix("miopen", summary, "safe", steps)
