"""For each rule, a machine that has the fault and one that only looks as if it had."""

from dataclasses import replace

from tests.diagnose.rules.machines import machine
from torchkeeper.model import (
    AcceleratorRun,
    AppCheck,
    AppError,
    Change,
    Comparison,
    Failed,
    Flags,
    FlagTrial,
    Guard,
    Moment,
    Part,
    RealRuns,
    Regression,
    Replacement,
    RunLog,
    Sample,
    Series,
    Shift,
    Slowed,
    Start,
    Symptom,
    Timing,
    TrialRecord,
    Unmet,
)

WHEN = "2026-01-02T03:04:05.000+00:00"
RADEON = {"gpu": "AMD Radeon RX 7900 XTX", "torch": "2.8.0+rocm6.4", "archs": "gfx1030 gfx1100"}
RX6600 = {**RADEON, "gpu": "AMD Radeon RX 6600"}
ZLUDA = {"os": "windows", "gpu": "AMD Radeon RX 6800", "torch": "2.3.1+cu118", "zluda": True}
OWN_CUDNN = ["nvidia/cudnn/lib/libcudnn.so.9", "nvidia/cudnn/lib/libcudnn_ops.so.9"]
NCCL = {"nvidia-nccl-cu12": "2.29.3", "nvidia-nccl-cu13": "2.29.7"}
SLOWER = (Shift("attention", 1e-3, 2.5e-3),)
DLL_ERROR = 'OSError: [WinError 126] Module not found. Error loading "C:\\ai\\torch\\lib\\{}" or a dependency.'
SAGE = {"sageattention": "1.0.6"}
NO_SUPPORT = {"kernel:launch": "RuntimeError: CUDA error: operation not supported"}


def with_probe(facts, **changes):
    return replace(facts, probe=replace(facts.probe, **changes))


def with_sage(**run):
    return replace(machine(packages=SAGE), accelerators={"sageattention": AcceleratorRun(**run)})


def with_memory(facts, used):
    card = replace(facts.hardware.gpus[0], memory_total=24 * 10**9, memory_used=int(used))
    return replace(facts, hardware=replace(facts.hardware, gpus=(card,)))


def with_parts(*parts):
    return replace(machine(), app_check=AppCheck("ComfyUI", parts=parts))


APP = Part("app", "ComfyUI", "loads")
NO_AV = {"state": "fails", "failure": AppError("missing", "No module named 'av'", "a.py, line 1", ("av",))}
UPDATE = Regression(
    (Change("app", "ComfyUI", "0.3.64", "0.33.0"),), ("app:ComfyUI",), part=Part("node", "Video", **NO_AV)
)
FAILED = Failed(Moment(WHEN), Moment(WHEN), ("node:Video",), NO_AV["failure"], "Flux", "LoadVideo")
SLOWED = Slowed(
    Moment(WHEN), Moment(WHEN), (), "Flux", Timing(*(Series(Moment(WHEN), (Sample(each),)) for each in (24, 41)))
)


def open_and_pending(kind, trouble):
    log = RunLog(**{kind: {"id": trouble}})
    regressions = (UPDATE, replace(UPDATE, is_pending=True))
    return tuple(replace(with_parts(APP), runs=RealRuns(log, {"id": each})) for each in regressions)


def starting_in(seconds):
    runs = RealRuns(RunLog(start=Start(Moment(WHEN), seconds={"node:Video": seconds})))
    return replace(with_parts(APP, Part("node", "Video", "loads")), runs=runs)


def waiting_for_models(*addable):
    log = RunLog(symptoms={"symptom:waits:id": Symptom("waits", "Flux", Moment(WHEN), False, 2)})
    return replace(with_parts(APP), runs=RealRuns(log, addable_flags=addable))


def with_kept_flag(**doubted):
    trial = FlagTrial("id", WHEN, "speed", Flags(), Flags((("--cache-classic",),)))
    log = RunLog(trials={"id": TrialRecord(trial, verdict="kept", reason="It took 4 s, and 9 s before.")})
    return replace(with_parts(APP), runs=RealRuns(log, doubted=doubted))


CASES = {
    "flag-may-help": (waiting_for_models("--cache-classic"), waiting_for_models()),
    "flag-in-doubt": (with_kept_flag(id=UPDATE.changes[0]), with_kept_flag()),
    "job-failed": open_and_pending("failed_jobs", FAILED),
    "nodes-vanished": open_and_pending("vanished", FAILED),
    "pasted-error": open_and_pending("pasted", FAILED),
    "jobs-slower": open_and_pending("slowed", SLOWED),
    "slow-start": (starting_in(8), starting_in(1)),
    "app-broken": (with_parts(replace(APP, **NO_AV)), with_parts(replace(APP, **{**NO_AV, "state": "installs"}))),
    "node-broken": (
        with_parts(APP, Part("node", "Video", **NO_AV, worked=True)),
        with_parts(APP, Part("node", "Video", **NO_AV)),
    ),
    "node-not-loading": (
        with_parts(APP, Part("node", "Video", **NO_AV)),
        with_parts(APP, Part("node", "Video", "loads", unmet=(Unmet("av", "av"),))),
    ),
    "package-broken": (
        with_parts(Part("package", "decord", **NO_AV, worked=True)),
        with_parts(Part("package", "decord", "loads", untried=("av",))),
    ),
    "requirements-unmet": (
        with_parts(replace(APP, unmet=(Unmet("av", "av>=14", "13.1"),))),
        with_parts(replace(APP, unmet=(Unmet("torch", "torch"),))),
    ),
    "nvidia-wheels-overlap": (
        machine(packages=NCCL, overlaps=(("nvidia-nccl-cu13", "nvidia-nccl-cu12"),)),
        machine(packages=NCCL, overlaps=(("nvidia-nccl-cu12", "nvidia-nccl-cu13"),)),
    ),
    "install-damaged": (
        machine(damage=[("torch", "missing", "torch/lib/libc10.so")], fails={"import": "ImportError: libc10.so"}),
        machine(warnings=["WARNING: Ignoring invalid distribution ~orch"]),
    ),
    "torch-missing": (machine(torch=None, packages={"torchvision": "0.26.0"}), machine(torch=None)),
    "python-changed": (
        machine(torch_python="3.11", running_python="3.12", fails={"import": "No module named 'torch'"}),
        machine(torch_python="3.11", running_python="3.12"),
    ),
    "backup-unreadable": (replace(machine(), unreadable=("/app/venv/.torchkeeper/changes/000001-ab12",)), machine()),
    "torch-replaced": (
        replace(machine(), is_guarded=True, replacement=Replacement("2.7.1+cu128", was_guarded=True)),
        replace(machine(), is_guarded=True, replacement=Replacement("2.7.1+cu128")),
    ),
    "guard-broken": (
        replace(machine(), guard=Guard(True, "its files are missing or damaged")),
        replace(machine(), guard=Guard(True)),
    ),
    "no-restore-point": (replace(machine(), no_point="site-packages is on another drive."), machine()),
    "torch-shadowed": (
        machine(other_torch="/opt/old/torch", variables={"PYTHONPATH": "/opt/old"}),
        machine(variables={"PYTHONPATH": "/opt/tools"}),
    ),
    "vc-runtime": (
        machine(os="windows", fails={"import": DLL_ERROR.format("fbgemm.dll")}),
        machine(os="windows", fails={"import": DLL_ERROR.format("cudnn_ops64_9.dll")}),
    ),
    "driver-mismatch": (
        machine(driver_error="Driver/library version mismatch", available=False),
        machine(driver_error="no NVIDIA driver is loaded", available=False),
    ),
    "wrong-vendor-build": (machine(gpu=RADEON["gpu"]), machine(first_gpu=[RADEON["gpu"]])),
    "cpu-build": (machine(torch="2.11.0+cpu"), machine(torch="2.11.0+cpu", gpu="Intel UHD Graphics 630")),
    "driver-too-old": (
        machine(driver="570.26", available=False),
        machine(driver="535.54", torch="2.11.0+cu128", run=False),
    ),
    "zluda-broken": (machine(**ZLUDA, warnings=["CUBLAS_STATUS_NOT_SUPPORTED"]), machine(**ZLUDA)),
    "igpu-selected": (
        machine(**RADEON, first_gpu=["AMD Radeon 780M"]),
        machine(**RADEON, first_gpu=["AMD Radeon 780M"], variables={"HIP_VISIBLE_DEVICES": "1"}),
    ),
    "hsa-override": (
        machine(**RX6600, run=False),
        machine(**RX6600, variables={"HSA_OVERRIDE_GFX_VERSION": "10.3.0"}),
    ),
    "arch-unsupported": (machine(gpu="GTX 1080", run=False), machine(gpu="GTX 1080", torch="2.11.0+cu126", run=False)),
    "ptx-jit": (
        machine(gpu="RTX 5080", archs="sm_80 compute_80 sm_90", run=False),
        machine(gpu="RTX 5080", archs="sm_80 compute_80 sm_120", run=False),
    ),
    "library-shadowed": (
        machine(own_libraries=OWN_CUDNN, loaded=[OWN_CUDNN[0], "/usr/lib/libcudnn_ops.so.9.14.0"]),
        machine(own_libraries=OWN_CUDNN, loaded=[*OWN_CUDNN, "/usr/lib/libcudnn_ops_infer.so.8"]),
    ),
    "cudnn-incompatible": (
        machine(cudnn="9.17.1", cudnn_compiled="9.19.0"),
        machine(cudnn="9.24.0", cudnn_compiled="9.19.0"),
    ),
    "cudnn-outdated": (machine(torch="1.13.1+cu117"), machine(torch="1.13.1+cu117", gpu="RTX 3090")),
    "debug-variable": (
        machine(variables={"CUDA_LAUNCH_BLOCKING": "1"}),
        machine(variables={"CUDA_LAUNCH_BLOCKING": "0", "CUDA_VISIBLE_DEVICES": "0"}),
    ),
    "gpu-unavailable": (machine(available=False), machine(gpu=None)),
    "numpy-abi": (
        machine(torch="2.1.2+cu121", packages={"numpy": "2.2.6"}, run=False),
        machine(torch="2.3.1+cu121", packages={"numpy": "2.2.6"}, run=False),
    ),
    "companion-mismatch": (
        machine(packages={"torchvision": "0.25.0"}, requires={"torchvision": ("torch==2.10.0",)}, run=False),
        machine(packages={"torchvision": "0.26.0"}, requires={"torchvision": ("torch==2.11.0",)}, run=False),
    ),
    "triton-headers": (
        machine(os="windows", packages={"triton-windows": "3.6.0", **SAGE}, python_headers=False),
        machine(os="windows", packages={"triton-windows": "3.6.0"}, python_headers=False),
    ),
    "accelerator-broken": (with_sage(is_wrong=True), replace(with_sage(is_wrong=True), app="comfyui")),
    "allocator-unsupported": (
        machine(variables={"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}, fails=NO_SUPPORT),
        machine(fails=NO_SUPPORT),
    ),
    "hipblaslt-unsupported": (
        machine(**RADEON, fails={"kernel:matmul-fp16": "RuntimeError: HIPBLAS_STATUS_NOT_SUPPORTED"}),
        machine(**RADEON, warnings=["UserWarning: Attempting to use hipBLASLt on an unsupported architecture!"]),
    ),
    "miopen-crash": (
        machine(**RADEON, crashes={"kernel:conv2d-vae": "Segmentation fault"}),
        machine(**RADEON, crashes={"kernel:matmul-fp16": "Segmentation fault"}),
    ),
    "attention-unavailable": (
        machine(**RADEON, attention={"flash": False, "efficient": False}),
        machine(**RADEON, attention={"flash": False, "efficient": True}),
    ),
    "miopen-disabled": (
        machine(**RADEON, app="comfyui"),
        machine(**RADEON | {"gpu": "AMD Radeon RX 6900 XT"}, app="comfyui"),
    ),
    "miopen-defaults": (
        machine(**RADEON | {"torch": "2.10.0+rocm7.1"}),
        machine(**RADEON | {"torch": "2.11.0+rocm7.1"}),
    ),
    "torch-broken": (
        machine(crashes={"import": "Segmentation fault"}),
        machine(packages={"xformers": "0.0.35"}, crashes={"companion:xformers": "Segmentation fault"}),
    ),
    "wrong-results": (
        machine(kernels={"conv2d-vae": {"wrong": True}}),
        machine(kernels={"conv2d-vae": {"error": 0.001}}),
    ),
    "gpu-throttled": (
        machine(load={"throttles": ("thermal",), "temperature_c": 91}),
        machine(load={"throttles": ("power-cap",), "link_width": 8, "max_link_width": 16}),
    ),
    "slowdown": (
        replace(machine(), baseline=Comparison(WHEN, SLOWER, changes=(Change("cudnn", "cuDNN", "9.20.0", "9.19.0"),))),
        replace(machine(), baseline=Comparison(WHEN, faster=SLOWER)),
    ),
    "slow-from-start": (
        replace(machine(), peer=Comparison("Forge", SLOWER)),
        replace(machine(), peer=Comparison("Forge")),
    ),
    "old-cuda-build": (
        machine(torch="2.11.0+cu128", packages={"comfy-kitchen": "0.2.8"}),
        machine(torch="2.11.0+cu126", packages={"comfy-kitchen": "0.2.8"}, gpu="GTX 1080"),
    ),
    "slow-switch": (
        machine(app="comfyui", options=["--force-fp32"]),
        machine(app="comfyui", options=["--force-fp32"], gpu="NVIDIA GeForce GTX 1660 Ti"),
    ),
    "memory-spill": (with_memory(machine(os="windows"), 23.8e9), with_memory(machine(), 23.8e9)),
    "launch-bound": (
        machine(kernels={"launch": {"median_s": 30e-6}}),
        machine(kernels={"launch": {"median_s": 30e-6}, "matmul-fp16": {"median_s": 20e-3}}),
    ),
    "accelerator-slower": (
        with_sage(seconds=2e-3, plain_seconds=1e-3),
        with_sage(seconds=1.1e-3, plain_seconds=1e-3),
    ),
    "fix-reverted": (
        replace(machine(torch="1.13.1+cu117"), reverted={"cudnn-outdated": 1}),
        replace(machine(), reverted={"cudnn-outdated": 1}),
    ),
}
