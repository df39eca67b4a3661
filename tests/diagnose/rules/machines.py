"""Builds the facts that a check would gather on a described machine. Whatever is not described is healthy."""

from dataclasses import replace
from pathlib import Path

from torchkeeper.knowledge import cards, releases
from torchkeeper.knowledge.stack import COMPANIONS
from torchkeeper.knowledge.tables import numbers, variant_of
from torchkeeper.model import (
    Cudnn,
    Damage,
    Environment,
    Facts,
    Failure,
    Fingerprint,
    Gpu,
    Hardware,
    Kernel,
    Launch,
    Load,
    Measurement,
    Probe,
    TorchBuild,
)

SITE = Path("/apps/ai/venv/lib/site-packages")
ENVIRONMENT = Environment(Path("/apps/ai/venv"), Path("/apps/ai/venv/bin/python"), SITE, "ComfyUI")
KERNELS = {
    "launch": Kernel(5e-6, bound="host"),
    "matmul-fp16": Kernel(2e-3, flops=137e9),
    "conv2d-vae": Kernel(2e-3, first_call_s=0.2),
    "attention": Kernel(1e-3),
}
_STEPS = ("start", "import", "numpy", "cudnn", "device", *(f"kernel:{name}" for name in KERNELS))


def _build(version, os, archs):
    variant = variant_of(version)
    backend = releases.backend_of(variant)
    hip = variant.removeprefix("rocm") if backend == "rocm" else None
    listed = tuple(archs.split()) if archs else releases.shipped_archs(version, variant, os)
    return TorchBuild(version, backend, releases.cuda_of(variant), hip, listed)


def _card(name, capability=None, gfx=None):
    card = cards.from_name(name) or Gpu("amd", name)
    return replace(card, capability=numbers(capability) or card.capability, gfx=gfx or card.gfx)


def _probe(packages, fails, crashes, available):
    """Runs the steps in the probe's order, and stops where the probe would."""
    steps = [step for step in _STEPS if available or not step.startswith("kernel")]
    passed, failures = [], []
    for step in (*steps, *(f"companion:{name}" for name in COMPANIONS if name in packages)):
        if step in crashes:
            failures.append(Failure(step, "crash", crashes[step]))
        elif step in fails:
            failures.append(Failure(step, "error", fails[step]))
        else:
            passed.append(step)
        if step in crashes or (step in fails and step in ("start", "import", "device")):
            break
    return Probe(tuple(passed), tuple(failures), gpu_available=available if "device" in passed else None)


def machine(
    *,
    os="linux",
    python="3.11.9",
    gpu="NVIDIA GeForce RTX 4090",
    capability=None,
    gfx=None,
    first_gpu=None,
    driver="580.95",
    driver_error=None,
    torch="2.11.0+cu130",
    archs=None,
    cudnn=None,
    cudnn_compiled=None,
    packages=None,
    own_libraries=(),
    damage=(),
    other_torch=None,
    app=None,
    options=(),
    variables=None,
    run=True,
    available=None,
    fails=None,
    crashes=None,
    warnings=(),
    loaded=(),
    attention=None,
    kernels=None,
    load=None,
    **files,
):
    gpus = []
    if first_gpu:
        gpus.append(_card(*first_gpu))
    if gpu:
        gpus.append(_card(gpu, capability, gfx))
    is_nvidia = any(card.vendor == "nvidia" for card in gpus)
    build = _build(torch, os, archs) if torch else None
    shipped = releases.shipped_cudnn(torch, variant_of(torch)) if torch else None
    packages = {"numpy": "1.26.4", **({"torch": torch} if torch else {}), **(packages or {})}
    fingerprint = Fingerprint(
        build,
        Cudnn(cudnn or shipped, "wheel", compiled=cudnn_compiled or cudnn or shipped) if cudnn or shipped else None,
        packages,
        damage=tuple(Damage(package, kind, tuple(paths)) for package, kind, *paths in damage),
        libraries=tuple(SITE / name for name in own_libraries),
        other_torch=Path(other_torch) if other_torch else None,
        stamp="stamp",
        **files,
    )
    launch = Launch(variables or {}, dict.fromkeys(variables or {}, "run.sh, line 3"), app_options=tuple(options))
    hardware = Hardware(tuple(gpus), driver if is_nvidia else None, driver_error=driver_error)
    facts = Facts(fingerprint, os, python, app, ENVIRONMENT, launch, hardware)
    if not run or build is None:
        return facts
    if available is None:
        vendor = {"cuda": "nvidia", "rocm": "amd", "xpu": "intel"}.get(build.backend)
        available = any(card.vendor == vendor for card in gpus)
    probe = replace(
        _probe(packages, fails or {}, crashes or {}, available),
        warnings=tuple(warnings),
        libraries=tuple(SITE / name for name in loaded),
        variables=launch.variables,
        attention_backends=attention or {},
    )
    timed = {
        name: replace(kernel, **(kernels or {}).get(name, {}))
        for name, kernel in KERNELS.items()
        if f"kernel:{name}" in probe.passed
    }
    measurement = Measurement(gpu, True, "key", timed, load=Load(**load or {})) if timed else None
    return replace(facts, probe=probe, measurement=measurement)
