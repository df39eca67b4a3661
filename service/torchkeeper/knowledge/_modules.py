"""Packages whose name does not follow from their module's, and packages that stand in for each other.

Source: each one's wheel.
"""

# No package is advised on a guess: anyone can publish one under a module's name.
PACKAGE_OF = {
    "av": "av",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "git": "gitpython",
    "imageio_ffmpeg": "imageio-ffmpeg",
    "open_clip": "open-clip-torch",
    "PIL": "pillow",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
    **{
        name: name
        for name in ("accelerate", "diffusers", "einops", "matplotlib", "numba", "numpy", "pandas", "requests", "scipy")
    },
    **{name: name for name in ("joblib", "timm", "torchaudio", "torchvision", "transformers")},
}
_SAME_FILES = (
    ("opencv-python", "opencv-python-headless", "opencv-contrib-python", "opencv-contrib-python-headless"),
    ("onnxruntime", "onnxruntime-gpu", "onnxruntime-directml", "onnxruntime-rocm", "onnxruntime-openvino"),
    ("pillow", "pillow-simd"),
    ("triton", "triton-windows", "pytorch-triton", "pytorch-triton-rocm", "triton-rocm"),
)


def stand_ins(name: str) -> tuple[str, ...]:
    """The package, and then those that provide the same module. Installing one over another damages both."""
    return (name, *(other for group in _SAME_FILES if name in group for other in group if other != name))
