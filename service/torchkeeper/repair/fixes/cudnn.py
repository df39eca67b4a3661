"""Replaces the whole set of cuDNN libraries, in the folder that this torch loads them from."""

import base64
import csv
import hashlib
import io
import re
from pathlib import Path

from packaging.requirements import Requirement

from torchkeeper.errors import Refused, Unworkable
from torchkeeper.knowledge import cudnn, fact_queries, libraries
from torchkeeper.knowledge.cudnn import Needs
from torchkeeper.knowledge.tables import numbers
from torchkeeper.model import Arm, Cudnn, Facts, Move, Plan, SwapCudnn
from torchkeeper.observe.packages import binaries, distributions, torch_files
from torchkeeper.observe.packages.distributions import Distribution
from torchkeeper.observe.packages.own_libraries import own_library_folders
from torchkeeper.progress import Progress
from torchkeeper.repair.fixes.base import FixKind, Staging, does_not_load
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.transaction import moves
from torchkeeper.repair.transaction.executor import Transaction
from torchkeeper.repair.wheels import cudnn_archives, unpacking
from torchkeeper.repair.wheels.sources import Folder, Source, name_and_version
from torchkeeper.system import files


def swappable(facts: Facts) -> tuple[Cudnn, Path, Needs]:
    """The present cuDNN, its folder, and what a replacement must fit. Refuses if there can be none."""
    torch, present = facts.fingerprint.torch, facts.fingerprint.cudnn
    needs = fact_queries.cudnn_needs(facts)
    if torch is None or present is None:
        raise Unworkable(f"torch {torch.version if torch else ''} is not a CUDA build, so it uses no cuDNN.")
    if present.layout == "static":
        raise Unworkable(f"torch {torch.version} has cuDNN built in, so it cannot be swapped. Install a newer torch.")
    if present.layout == "conda" and facts.environment:
        raise Unworkable(f'conda manages this cuDNN. Run: conda install --prefix "{facts.environment.prefix}" cudnn')
    if present.folder is None or needs is None:
        raise Unworkable("This torch has no cuDNN files of its own to replace.")
    return present, present.folder, needs


def _objection(version: str, cuda_major: int | None, action: SwapCudnn, needs: Needs) -> str | None:
    if cuda_major not in (None, needs.cuda_major):
        return f"that cuDNN is for CUDA {cuda_major}, and this torch is for CUDA {needs.cuda_major}"
    exact = numbers(action.exact)[: len(numbers(version))]
    if numbers(version)[: len(exact)] != exact:
        return f"that is cuDNN {cudnn.short(version)}, not {action.exact}"
    if reason := cudnn.objection(version, needs):
        return reason
    if numbers(version) < numbers(action.minimum):
        return f"cuDNN {cudnn.short(version)} has the same problem; it takes {action.minimum} or later"
    return None


def _from_index(action: SwapCudnn, needs: Needs, source: Source, transaction: Transaction) -> Path:
    # A bare major version stands for its newest release, so only the major can be judged before the download.
    asked = numbers(action.exact)
    judged = action.exact if len(asked) > 1 or asked != numbers(needs.compiled)[:1] else None
    if judged and (reason := cudnn.objection(judged, needs)):
        raise Refused(f"Not swapped: {reason}.")
    transaction.need_space(3 * (cudnn.download_bytes(needs.cuda_major) or 0))
    fitting = [version for version in cudnn.candidates(needs) if not _objection(version, None, action, needs)]
    if action.exact:
        wanted = f"=={action.exact}.*"
    elif fitting:
        wanted = f"=={cudnn.short(fitting[0])}.*"
    else:
        raise Unworkable("No published cuDNN fits both this torch and your card.")
    return source.fetch(Requirement(needs.package + wanted))


def _from_folder(action: SwapCudnn, needs: Needs, source: Folder) -> Path:
    offered = [wheel for wheel in source.wheels if name_and_version(wheel)[0].startswith("nvidia-cudnn")]
    if not offered:
        if misfit := next((wheel for wheel in source.misfits if "cudnn" in wheel.name), None):
            raise Refused(f"Not swapped: {misfit.name} is for another operating system.")
        archives = sorted(source.path.glob("cudnn*archive.*")) if source.path.is_dir() else []
        return archives[-1] if archives else source.path
    reasons = {
        wheel: _objection(str(name_and_version(wheel)[1]), cudnn_archives.described_by_name(wheel)[1], action, needs)
        for wheel in offered
    }
    fitting = [wheel for wheel, reason in reasons.items() if reason is None]
    if not fitting:
        raise Refused(f"Not swapped: {'; '.join(dict.fromkeys(filter(None, reasons.values())))}.")
    return max(fitting, key=name_and_version)


def _record_row(site: Path, file: Path) -> list[str]:
    checksum = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(2**20):
            checksum.update(block)
    encoded = base64.urlsafe_b64encode(checksum.digest()).decode().rstrip("=")
    return [file.relative_to(site).as_posix(), f"sha256={encoded}", str(file.stat().st_size)]


def _write_record(folder: Path, rows: list[list[str]]) -> None:
    folder.mkdir(exist_ok=True)
    with (folder / "RECORD").open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(rows)


def _stage_torch_record(torch: Distribution, site: Path, new_files: list[Path]) -> None:
    """Rewrites torch's RECORD, so that pip uninstalls the new files and finds none missing."""
    rows = csv.reader(io.StringIO(files.read_utf8(torch.folder / "RECORD", 50_000_000)))
    kept = [row for row in rows if row and libraries.family(re.split(r"[\\/]", row[0])[-1]) != "cuDNN"]
    _write_record(site / torch.folder.name, kept + [_record_row(site, file) for file in new_files])


def _stage_metadata(package: str, version: str, site: Path, new_files: list[Path]) -> None:
    """Writes package metadata for the new cuDNN.

    An archive brings none, and the old package's would claim the old version.
    """
    folder = site / f"{package.replace('-', '_')}-{version}.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n", encoding="utf-8")
    (folder / "INSTALLER").write_text(f"{unpacking.INSTALLER}\n", encoding="utf-8")
    rows = [_record_row(site, file) for file in (*new_files, *folder.iterdir())]
    _write_record(folder, [*rows, [f"{folder.name}/RECORD", "", ""]])


def _stage(action: SwapCudnn, facts: Facts, transaction: Transaction, source: Source, progress: Progress) -> Prepared:
    environment = transaction.environment
    present, folder, needs = swappable(facts)
    if isinstance(source, Folder):
        archive = _from_folder(action, needs, source)
    else:
        archive = _from_index(action, needs, source, transaction)
    staged = transaction.staging_for("env") / moves.relative(environment, folder)
    as_package = present.layout == "wheel" and archive.suffix == ".whl" and "cudnn" in archive.name
    progress.say("unpacking cuDNN")
    if as_package:
        unpacking.unpack(archive, transaction)
    else:
        cudnn_archives.extract_libraries(archive, staged, facts.platform or "linux", transaction)
    names = torch_files.cudnn_names(staged)
    named_version, cuda_major = cudnn_archives.described_by_name(archive)
    version = binaries.cudnn_version(staged, names) or named_version
    if not names or version is None:
        raise Refused(f"{archive} holds no cuDNN libraries for this operating system.")
    if reason := _objection(version, cuda_major, action, needs):
        raise Refused(f"Not swapped: {reason}.")

    installed, new_files = distributions.in_folder(environment.site_packages), [staged / name for name in names]
    old_files = [moves.relative(environment, folder / name) for name in present.files]
    planned: tuple[Move, ...]
    if present.layout == "wheel":
        if not as_package:
            full = named_version if named_version and cudnn.short(named_version) == cudnn.short(version) else version
            _stage_metadata(needs.package, full, transaction.site, new_files)
        leaving = [item for item in installed if item.name == needs.package]
        planned = moves.plan_moves(environment, transaction.staging_for("env"), leaving, old_files)
    else:
        torch = distributions.by_name(installed).get("torch")
        if torch and torch.record:
            _stage_torch_record(torch, transaction.site, new_files)
        planned = moves.file_moves(environment, transaction.staging_for("env"), old_files)
    version = cudnn.short(version)
    details = (
        f"Replace cuDNN {present.version or '(version unknown)'} with {version}: {len(names)} files in {folder}",
    )
    torch_version_file = moves.relative(environment, environment.site_packages / "torch" / "version.py")
    plan = Plan(f"Switch to cuDNN {version}", details, planned, depends_on=(torch_version_file,))
    # Windows torch loads its own DLLs by full path whatever is loaded already, so there only the real swap tells.
    others = [place for place in own_library_folders(facts) if place != folder or present.layout == "bundled"]
    arm = Arm(f"with cuDNN {version}", preload=(staged, *others)) if facts.platform == "linux" else None
    return Prepared(plan, arm, cudnn=version)


def _other_cudnn_loads(prepared: Prepared, after: Facts) -> str | None:
    if after.probe is None or prepared.cudnn is None:
        return None
    if foreign := [path for path in fact_queries.foreign_libraries(after) if libraries.family(path.name) == "cuDNN"]:
        return f"torch loads {foreign[0]} instead of the new cuDNN. Fix library-shadowed first"
    if cudnn.short(after.probe.cudnn_runtime or "") != prepared.cudnn:
        return f"torch loaded cuDNN {after.probe.cudnn_runtime or 'not at all'} instead of {prepared.cudnn}"
    return None


class CudnnSwap(FixKind[SwapCudnn]):
    def takes_wheels(self, action: SwapCudnn) -> bool:
        return True

    def stage(self, action: SwapCudnn, staging: Staging) -> Prepared:
        staging.confirm_download(staging.fix)
        return _stage(action, staging.facts, staging.transaction, staging.source, staging.progress)

    def objection(self, action: SwapCudnn, prepared: Prepared, after: Facts) -> str | None:
        return does_not_load(after) or _other_cudnn_loads(prepared, after)


KIND = CudnnSwap()
