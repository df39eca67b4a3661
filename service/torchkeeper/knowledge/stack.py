"""Which packages make up "the torch stack"."""

# Compiled companions: distribution -> the module to import.
COMPANIONS = {
    "torchvision": "torchvision",
    "torchaudio": "torchaudio",
    "torchcodec": "torchcodec",
    "xformers": "xformers",
    "triton": "triton",
    "triton-windows": "triton",
    "flash-attn": "flash_attn",
    "sageattention": "sageattention",
    "bitsandbytes": "bitsandbytes",
    "torch-tensorrt": "torch_tensorrt",
    "onnxruntime": "onnxruntime",
    "onnxruntime-gpu": "onnxruntime",
    "onnxruntime-directml": "onnxruntime",
}
# These are compiled against one torch. The other companions work beside any, or none.
BUILT_ON_TORCH = (
    "torchvision",
    "torchaudio",
    "torchcodec",
    "xformers",
    "flash-attn",
    "sageattention",
    "torch-tensorrt",
)
# It loads only where FFmpeg's libraries are installed, so a failed try would say nothing about torch.
NOT_TRIED = ("torchcodec",)

_RUNTIME_PREFIXES = ("nvidia-", "cuda-", "rocm", "amd-torch", "pytorch-triton", "triton-", "intel-", "onemkl-")


def is_runtime(name: str) -> bool:
    """A GPU vendor's libraries, packaged as a wheel."""
    return name.startswith(_RUNTIME_PREFIXES) and name != "nvidia-ml-py"


def in_stack(name: str) -> bool:
    return name in ("torch", "numpy", "torch-directml", "comfy-kitchen") or name in COMPANIONS or is_runtime(name)
