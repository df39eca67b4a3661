"""ComfyUI.

Sources: its main.py at 005f17b, cuda_malloc.py at 258585e, comfy/cli_args.py, comfy/model_management.py at 0107981,
its nodes.py, utils/extra_config.py, app/frontend_management.py, app/database/db.py and .ci/update_windows/update.py
at a125cd8 and 783545f,
and its issues 9779, 9810 and 9914; ComfyUI-Manager at f39cbd5.
"""

from collections.abc import Iterable
from itertools import takewhile

from torchkeeper.knowledge.apps.profile import (
    HAS_MIOPEN_SWITCH,
    MIOPEN_OFF,
    App,
    Code,
    Database,
    LateImport,
    Nodes,
    Runs,
    Switch,
    Trait,
    Use,
    card_option,
    full_precision,
    nothing_on_card,
    try_without,
)
from torchkeeper.knowledge.apps.settings import ALLOCATOR, VISIBLE_CUDA, VISIBLE_HIP, OwnSettings, Setup
from torchkeeper.knowledge.tables import numbers

MIOPEN_SWITCH = "COMFYUI_ENABLE_MIOPEN"
VIDEO_WORKAROUND = "video-workaround"
VIDEO_WORKAROUND_IN_LOG = "working around nvidia conv3d memory bug"
USES_KITCHEN = "kitchen"
KITCHEN_ROPE = "kitchen-rope"
# Which of its own kinds of attention it has torch try first. Some versions say so only on Windows.
FLASH_FIRST, CUDNN_FIRST, ORDER_ON_WINDOWS = "flash-first", "cudnn-first", "order-on-windows"
_ONLY_CARD = "--cuda-device"
_FIRST_CARD = "--default-device"
_WHITELIST = "--whitelist-custom-nodes"
_WITH_MANAGER = ("--enable-manager", "--enable-manager-legacy-ui")
_ALLOCATOR_ON = "--cuda-malloc"
_ALLOCATOR_OFF = "--disable-cuda-malloc"
_MEMORY_CODE = "comfy/model_management.py"
_OLDER_CHIPS = (
    "gfx803",
    "gfx900",
    "gfx906",
    "gfx1010",
    "gfx1011",
    "gfx1012",
    "gfx1030",
    "gfx1031",
    "gfx1032",
    "gfx1033",
    "gfx1034",
    "gfx1035",
    "gfx1036",
)
_FAST = "--fast"
_AUTOTUNE = "--fast=autotune"


def _read_fast(following: Iterable[str]) -> tuple[str, ...]:
    """With no feature named, --fast turns them all on."""
    named = list(takewhile(lambda word: word[:1].isalpha(), following))
    if not named:
        return (_FAST,)
    return tuple(f"{_FAST}={feature}" for feature in named if feature.isidentifier())


def _read_whitelist(following: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"{_WHITELIST}={name}" for name in takewhile(lambda word: not word.startswith("-"), following))


def _uses_async_allocator(setup: Setup) -> bool:
    if _ALLOCATOR_OFF in setup.options or _ALLOCATOR_ON in setup.options:
        return _ALLOCATOR_OFF not in setup.options
    if numbers(setup.torch.version) < (2,) or "+cu" not in setup.torch.version or {_FAST, _AUTOTUNE} & {*setup.options}:
        return False
    return not setup.has_old_card or (numbers(setup.torch.cuda) >= (13,) and "trusts-cuda-13" in setup.traits)


def _own_settings(setup: Setup) -> OwnSettings:
    option = next((name for name in (_ONLY_CARD, _FIRST_CARD) if setup.value_of(name)), None)
    value = setup.value_of(option) if option else None
    chosen = dict.fromkeys((VISIBLE_CUDA, VISIBLE_HIP), value) if value and value != "all" else {}
    has_choice = setup.platform == "windows" and "rocm" in setup.torch.version and len(setup.cards) > 1
    skips_igpu = has_choice and not option and "skips-igpu" in setup.traits
    advice = f"Add {_ALLOCATOR_OFF} to ComfyUI's launch options"
    advice += f", in place of {_ALLOCATOR_ON}." if _ALLOCATOR_ON in setup.options else "."
    return OwnSettings(
        defaults={VISIBLE_CUDA: str(setup.first_discrete)} if skips_igpu else {},
        sets={"TORCH_ROCM_AOTRITON_ENABLE_EXPERIMENTAL": "1", **chosen},
        strips={ALLOCATOR: "expandable_segments:True"} if "no-expandable-segments" in setup.traits else {},
        card_option=f"{option} {value}" if chosen else None,
        asks_torch_for=VISIBLE_CUDA if skips_igpu else None,
        allocator_advice=advice if _uses_async_allocator(setup) else None,
    )


APP = App(
    "comfyui",
    "ComfyUI",
    markers=(("main.py", "comfy"), ("ComfyUI/main.py",), ("custom_nodes", "models")),
    entry_scripts=("main.py",),
    environment_folders=(
        "python_embeded",
        "python_standalone",
        "python_env",
        "env",
        "ComfyUI/.venv",
        "ComfyUI/venv",
        "dlbackend/comfy/python_embeded",
    ),
    portable_layout=("main.py", "../python_embeded"),
    embedded_flags=("-s",),
    companions=("torchvision", "torchaudio"),
    other_device_options=("--cpu", "--directml"),
    slow_switches={
        _FAST: Switch(
            "turns on every experiment, autotune among them: the first job at each size stalls, and can fill the card",
            "Name only the features that you want, as in --fast fp16_accumulation. That one changes pictures slightly.",
        ),
        _AUTOTUNE: Switch(
            "makes the first job at each size stall, and can fill the card; later jobs may gain",
            "Take autotune out, unless you make many pictures of one size.",
        ),
        **try_without(
            "--lowvram",
            "moves work off the card, unless this is a newer ComfyUI that manages video memory by itself",
            "jobs run out of memory or get slower",
        ),
        **nothing_on_card("--novram"),
        "--cpu-vae": Switch(
            "decodes every picture on the CPU",
            "Try without --cpu-vae. A tiled VAE decode saves memory too, and stays on the card.",
        ),
        **full_precision("--force-fp32"),
        "--deterministic": Switch(
            "makes torch use slower methods, so that results repeat more exactly",
            "Take --deterministic out, unless you compare pictures pixel by pixel.",
        ),
        **try_without(
            "--cache-none", "runs every node again for each job, model loading included", "the PC runs out of memory"
        ),
    },
    option_readers={
        _FAST: _read_fast,
        _WHITELIST: _read_whitelist,
        **card_option(_ONLY_CARD),
        **card_option(_FIRST_CARD),
    },
    accelerators={
        "sageattention": Use("--use-sage-attention"),
        "flash-attn": Use("--use-flash-attention"),
        "kitchen-attention": Use("--use-ck-attention"),
        "xformers": Use(off=("--disable-xformers", "--use-pytorch-cross-attention")),
        "comfy-kitchen": Use(trait=USES_KITCHEN),
        "triton": Use("--enable-triton-backend"),
    },
    traits={
        USES_KITCHEN: Trait("comfy/quant_ops.py", "import comfy_kitchen"),
        KITCHEN_ROPE: Trait("comfy/ldm/flux/math.py", r"ck\.apply_rope"),
        FLASH_FIRST: Trait("comfy/ops.py", r"PRIORITY = \[\s*SDPBackend.FLASH_ATTENTION,\s*SDPBackend.CUDNN"),
        CUDNN_FIRST: Trait("comfy/ops.py", r"PRIORITY\.insert\(0, SDPBackend.CUDNN"),
        ORDER_ON_WINDOWS: Trait("comfy/ops.py", r"is_available\(\) and comfy.model_management.WINDOWS"),
        "skips-igpu": Trait("main.py", "is_integrated"),
        "trusts-cuda-13": Trait("cuda_malloc.py", "cuda_version >= 130"),
        "no-expandable-segments": Trait("cuda_malloc.py", "expandable_segments:True"),
        VIDEO_WORKAROUND: Trait("comfy/ops.py", "NVIDIA_MEMORY_CONV_BUG_WORKAROUND = True"),
        MIOPEN_OFF: Trait(_MEMORY_CODE, r"cudnn\.enabled = False"),
        HAS_MIOPEN_SWITCH: Trait(_MEMORY_CODE, MIOPEN_SWITCH),
        **{chip: Trait(_MEMORY_CODE, rf"""_OLDER_ARCH = [^\]]*["']{chip}["']""") for chip in _OLDER_CHIPS},
    },
    own_settings=_own_settings,
    miopen_switch=MIOPEN_SWITCH,
    guard_sees=("ComfyUI-Manager, nodes' own installers and the portable updater, which use these.",),
    guard_misses=("Comfy Desktop's own installs, and ComfyUI-Manager if it is set to use a uv from elsewhere.",),
    log_signs=r"ComfyUI (?:[Vv]ersion|startup time|Revision|Error Report|v?\d\.\d)|^Set vram state to: "
    r"|ComfyUI[\\/](?:main|nodes|execution)\.py|custom_nodes[\\/]|[\\/]comfy(?:_extras)?[\\/]\w{1,60}\.py"
    r"|^Error occurred when executing|!!! Exception during processing|^Installed frontend version",
    runs_inside_others=True,
    runs=Runs(
        8188,
        "--port",
        "comfyui*.log",
        "--user-directory",
        "--input-directory",
        {"output": "--output-directory", "temp": "--temp-directory"},
        idle_options=(
            "--port",
            "--listen",
            "--auto-launch",
            "--disable-auto-launch",
            "--windows-standalone-build",
            "--verbose",
            "--log-stdout",
            "--front-end-root",
            "--front-end-version",
            "--output-directory",
            "--enable-cors-header",
            "--feature-flag",
            *_WITH_MANAGER,
        ),
    ),
    code=Code(
        "main.py",
        option_files=("comfy/cli_args.py",),
        folders=("", "ComfyUI"),
        modules=(
            "app",
            "comfy",
            "comfy_api",
            "comfy_api_nodes",
            "comfy_config",
            "comfy_execution",
            "comfy_extras",
            "comfyui_version",
            "execution",
            "folder_paths",
            "latent_preview",
            "node_helpers",
            "nodes",
            "server",
        ),
        other_modules=("api_server", "cuda_malloc", "middleware", "protocol", "utils"),
        late_imports=(
            LateImport(
                "app/frontend_management.py",
                "import comfyui_frontend_package",
                ("comfyui_frontend_package",),
                unless=("--front-end-root", "--front-end-version"),
            ),
            LateImport(
                "main.py",
                'stop_startup("missing_packages"',
                ("sqlalchemy", "alembic.config", "blake3"),
                unless=("--disable-assets",),
            ),
            # The Manager itself is never imported, as it goes online.
            *(
                LateImport(f"comfyui_manager/{file}", f"\nimport {name}", (name,), (), _WITH_MANAGER, in_packages=True)
                for file, name in (("glob/manager_core.py", "yaml"), ("common/cnr_utils.py", "toml"))
            ),
        ),
        # On Windows the Manager installs nothing at once, since the app holds its packages' files.
        install_queues=tuple(
            f"user/{folder}/startup-scripts/install-scripts.txt" for folder in ("__manager", "default/ComfyUI-Manager")
        ),
        runs_queue_at="execute_prestartup_script()",
        data_option="--base-directory",
        paths_file="extra_model_paths.yaml",
        paths_option="--extra-model-paths-config",
        version=Trait("comfyui_version.py", r"""__version__ = ['"](.+?)['"]"""),
        not_code=("models", "input", "output", "temp", "user", "custom_nodes", "extra_model_paths.yaml"),
        own_nodes=("websocket_image_save.py",),
        database=Database("user/comfyui.db", "alembic_db/versions", ".bkp"),
        updater_marker="../update/current_requirements.txt",
        nodes=(
            Nodes("comfy_extras", "nodes_*.py", is_built_in=True),
            Nodes(
                "comfy_api_nodes",
                "nodes_*.py",
                is_built_in=True,
                off_by=("--disable-api-nodes", "--disable-partner-nodes", "--offline"),
            ),
            Nodes(
                "custom_nodes",
                "*.py",
                "__init__.py",
                helpers=("prestartup_script.py",),
                off_by=("--disable-all-custom-nodes",),
                kept_by=_WHITELIST,
                replaced=tuple((option, "comfyui-manager") for option in _WITH_MANAGER),
                searches=((Trait("nodes.py", r"""(?m)^[^#\n]*sys\.path\.insert\(.*["']comfy["']"""), "comfy"),),
                schemas="comfy_api/latest/_io.py",
                needs_distinct_ids=Trait("comfy_api/latest/_io.py", "must be unique between inputs and outputs"),
                must_define=(
                    Trait("nodes.py", "due to the lack of NODE_CLASS_MAPPINGS"),
                    ("NODE_CLASS_MAPPINGS", "comfy_entrypoint"),
                ),
            ),
        ),
    ),
)
