"""Offers to swap cuDNN for another version, and to leave torch as it is."""

from torchkeeper.diagnose.offers import packages
from torchkeeper.diagnose.offers.build import right_build
from torchkeeper.diagnose.offers.commands import conda_command, pip_command, with_conda, with_pip
from torchkeeper.knowledge import cudnn, fact_queries
from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import ChangePackages, Facts, Fix, SwapCudnn


def swap_cudnn(facts: Facts, minimum: str | None = None) -> Fix:
    needs = fact_queries.cudnn_needs(facts)
    present = facts.fingerprint.cudnn
    candidates = cudnn.candidates(needs) if needs else []
    fitting = [version for version in candidates if numbers(version) >= numbers(minimum)]
    if needs is None or not fitting or (present and present.layout == "static"):
        return right_build(facts, fact_queries.torch_card(facts))
    version = cudnn.short(fitting[0])
    steps = (f"Download cuDNN {version} and swap it in for the present one.", "Test it, and keep it only if it works.")
    size = cudnn.download_bytes(needs.cuda_major)
    return Fix(SwapCudnn(minimum), f"Switch to cuDNN {version}", "safe", steps, size)


def go_back_to_cudnn(version: str) -> Fix:
    return Fix(SwapCudnn(exact=version), f"Go back to cuDNN {version}", "safe")


def chosen_cudnn(version: str | None, cuda_major: int) -> Fix:
    """A swap that the user asks for outright. With no version, whichever the user's own files hold."""
    return Fix(SwapCudnn(exact=version), "Swap cuDNN", "safe", download_bytes=cudnn.download_bytes(cuda_major))


def _cudnn_copy_step(facts: Facts) -> list[str]:
    """The extra step that a bundled cuDNN needs.

    A torch that bundles cuDNN never looks at the package that pip installs.
    """
    present = facts.fingerprint.cudnn
    is_bundled = present.layout == "bundled" if present and present.layout else facts.platform == "windows"
    if not is_bundled:
        return []
    source = "nvidia/cudnn/bin" if facts.platform == "windows" else "nvidia/cudnn/lib"
    return [f"Then, in site-packages, move the cuDNN files out of torch/lib and copy in those from {source}."]


def by_hand(facts: Facts, fix: Fix, action: SwapCudnn) -> Fix:
    torch = facts.fingerprint.torch
    needs = fact_queries.cudnn_needs(facts)
    oldest = action.minimum or (needs.compiled if needs else "")
    if conda := conda_command(facts, "install"):
        return with_conda(fix, f'{conda} "cudnn>={oldest}"')
    if not (torch and torch.cuda and oldest):
        return packages.by_hand(facts, fix, ChangePackages())  # installing torch again brings its own cuDNN
    versions = f"=={cudnn.short(action.exact)}.*" if action.exact else f">={oldest},<{numbers(oldest)[0] + 1}"
    command = pip_command(facts, "install", "--no-deps", f"nvidia-cudnn-cu{numbers(torch.cuda)[0]}{versions}")
    return with_pip(facts, fix, command, *_cudnn_copy_step(facts))
