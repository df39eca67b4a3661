"""Swaps cuDNN for another version, and leaves torch as it is."""

from torchkeeper.diagnose.offers import packages
from torchkeeper.diagnose.offers.base import FixKind, Staging, does_not_load
from torchkeeper.diagnose.offers.build import right_build
from torchkeeper.diagnose.offers.commands import conda_command, pip_command, with_conda, with_pip
from torchkeeper.knowledge import cudnn, fact_queries, libraries
from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import Facts, Fix
from torchkeeper.repair.prepared import Prepared


def swap_cudnn(facts: Facts, minimum: str | None = None) -> Fix:
    needs, present = fact_queries.cudnn_needs(facts), facts.fingerprint.cudnn
    fitting = [v for v in (cudnn.candidates(needs) if needs else []) if numbers(v) >= numbers(minimum)]
    if needs is None or not fitting or (present and present.layout == "static"):
        return right_build(facts, fact_queries.torch_card(facts))
    version = cudnn.short(fitting[0])
    steps = (f"Download cuDNN {version} and swap it in for the present one.", "Test it, and keep it only if it works.")
    size = cudnn.download_bytes(needs.cuda_major)
    return Fix("cudnn", f"Switch to cuDNN {version}", "safe", steps, size, minimum_cudnn=minimum)


def go_back_to_cudnn(version: str) -> Fix:
    return Fix("cudnn", f"Go back to cuDNN {version}", "safe", exact_cudnn=version)


def chosen_cudnn(version: str | None, cuda_major: int) -> Fix:
    """A swap that the user asks for outright. With no version, whichever the user's own files hold."""
    return Fix("cudnn", "Swap cuDNN", "safe", download_bytes=cudnn.download_bytes(cuda_major), exact_cudnn=version)


def other_cudnn_loads(prepared: Prepared, after: Facts) -> str | None:
    if after.probe is None or prepared.cudnn is None:
        return None
    if foreign := [path for path in fact_queries.foreign_libraries(after) if libraries.family(path.name) == "cuDNN"]:
        return f"torch loads {foreign[0]} instead of the new cuDNN. Fix library-shadowed first"
    if cudnn.short(after.probe.cudnn_runtime or "") != prepared.cudnn:
        return f"torch loaded cuDNN {after.probe.cudnn_runtime or 'not at all'} instead of {prepared.cudnn}"
    return None


def _cudnn_copy_step(facts: Facts) -> list[str]:
    """The extra step that a bundled cuDNN needs.

    A torch that bundles cuDNN never looks at the package that pip installs.
    """
    present = facts.fingerprint.cudnn
    if not (present.layout == "bundled" if present and present.layout else facts.platform == "windows"):
        return []
    source = "nvidia/cudnn/bin" if facts.platform == "windows" else "nvidia/cudnn/lib"
    return [f"Then, in site-packages, move the cuDNN files out of torch/lib and copy in those from {source}."]


class CudnnSwap(FixKind):
    changes_packages = takes_wheels = True

    def stage(self, fix: Fix, staging: Staging) -> Prepared:
        from torchkeeper.repair.fixes import cudnn_swap

        staging.confirm_download(fix)
        return cudnn_swap.prepare(fix, staging.facts, staging.transaction, staging.source, staging.progress)

    def objection(self, prepared: Prepared, after: Facts) -> str | None:
        return does_not_load(after) or other_cudnn_loads(prepared, after)

    def as_manual(self, facts: Facts, fix: Fix) -> Fix:
        torch, needs = facts.fingerprint.torch, fact_queries.cudnn_needs(facts)
        oldest = fix.minimum_cudnn or (needs.compiled if needs else "")
        if conda := conda_command(facts, "install"):
            return with_conda(fix, f'{conda} "cudnn>={oldest}"')
        if not (torch and torch.cuda and oldest):
            return packages.KIND.as_manual(facts, fix)  # installing torch again brings its own cuDNN
        versions = f"=={cudnn.short(fix.exact_cudnn)}.*" if fix.exact_cudnn else f">={oldest},<{numbers(oldest)[0] + 1}"
        command = pip_command(facts, "install", "--no-deps", f"nvidia-cudnn-cu{numbers(torch.cuda)[0]}{versions}")
        return with_pip(facts, fix, command, *_cudnn_copy_step(facts))


KIND = CudnnSwap()
