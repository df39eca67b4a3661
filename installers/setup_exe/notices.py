"""One file with the licence of everything that setup.exe carries."""

import json
import re
from collections.abc import Iterable, Iterator
from email import message_from_string
from pathlib import Path

from torchkeeper_setup.program import SetupError

_INTRODUCTION = """torchkeeper's installer carries the software below, each part under its own licence.

pystray is under the GNU Lesser General Public License, version 3. Its complete, unmodified source is in
runtime\\Lib\\site-packages\\pystray, and you may replace it there with a version of your own.

The installer itself is made with NSIS, under the zlib/libpng licence. Its LZMA module is under the
Common Public License 1.0 with a linking exception.
"""
_LICENCE_FILE = re.compile("licen[sc]e|copying|notice", re.IGNORECASE)
_WITHOUT_A_FILE = {"blessing": "SQLite's authors have placed it in the public domain."}


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace").strip()


def _section(title: str, texts: Iterable[str]) -> str:
    body = "\n\n".join(filter(None, texts))
    if not body:
        raise SetupError(f"Found no licence for {title}.")
    return f"{'=' * 78}\n{title}\n{'=' * 78}\n\n{body}\n"


def _of_runtime(conda: Path, libraries: set[str]) -> Iterator[str]:
    for record in sorted(conda.glob("conda-meta/*.json")):
        package = json.loads(_read(record))
        if libraries.isdisjoint(Path(name).name for name in package["files"]):
            continue
        paths = sorted(Path(package["link"]["source"], "info", "licenses").rglob("*"))
        texts = [_read(path) for path in paths if path.is_file() and path.suffix.lower() not in (".rtf", ".docx")]
        title = f"{package['name']} {package['version']} ({package['license']})"
        yield _section(title, texts or [_WITHOUT_A_FILE.get(package["license"], "")])


def _heading_comments(info: Path) -> list[str]:
    """Where a wheel has no licence file, as nvidia-ml-py has none, the licence heads its modules."""
    modules = re.findall(r"^(\w+\.py),", _read(info / "RECORD"), re.MULTILINE)
    headings = (re.match(r"(#.*\n)+", _read(info.parent / name)) for name in modules)
    return [heading[0] for heading in headings if heading and "Copyright" in heading[0]]


def _of_packages(packages: Path) -> Iterator[str]:
    for info in sorted(packages.glob("*.dist-info")):
        metadata = message_from_string(_read(info / "METADATA"))
        if metadata["Name"] == "torchkeeper":
            continue
        paths = [path for path in sorted(info.rglob("*")) if _LICENCE_FILE.search(str(path.relative_to(info)))]
        texts = [_read(path) for path in paths if path.is_file()]
        yield _section(f"{metadata['Name']} {metadata['Version']}", texts or _heading_comments(info))


def write(path: Path, conda: Path, libraries: set[str], packages: Path) -> None:
    """Raises SetupError rather than ship something without its licence."""
    sections = [_INTRODUCTION, *_of_runtime(conda, libraries), *_of_packages(packages)]
    path.write_text("\n".join(sections), encoding="utf-8-sig", newline="\r\n")
