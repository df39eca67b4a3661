"""The options of the installers and uninstallers."""

import argparse
import io
import os
import sys
from functools import partial
from pathlib import Path

from . import staging
from .host import host
from .install import Choices, install
from .program import Program, SetupError
from .uninstall import uninstall


def _path(text: str) -> Path:
    return Path(os.path.abspath(text))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="torchkeeper_setup")
    commands = parser.add_subparsers(dest="command", required=True)
    adding = commands.add_parser("install", prog="install", description="Install or upgrade torchkeeper for this user.")
    adding.add_argument(
        "--autostart",
        action=argparse.BooleanOptionalAction,
        help="start at login; a first install does, and an upgrade keeps your choice",
    )
    adding.add_argument("--no-start", action="store_true", help="do not start torchkeeper now")
    adding.add_argument("--no-modify-path", action="store_true", help="leave PATH as it is")
    adding.add_argument("--clone", type=_path, help=argparse.SUPPRESS)  # without it, this Python is the runtime
    adding.add_argument("--folder", type=_path, help=argparse.SUPPRESS)
    removing = commands.add_parser("uninstall", prog="uninstall", description="Uninstall torchkeeper.")
    answers = removing.add_mutually_exclusive_group()
    answers.add_argument("--purge", action="store_true", help="also remove restore points, hooks, history and settings")
    answers.add_argument("--keep-data", action="store_true", help="keep them, without being asked")
    for command in (adding, removing):
        command.add_argument("--error-file", type=_path, help=argparse.SUPPRESS)  # setup.exe has no console
    return parser


def _run(options: argparse.Namespace) -> None:
    if options.command == "uninstall":
        program = Program(Path(__file__).absolute().parents[2])
        is_answered = options.purge or options.keep_data
        uninstall(program, purge=options.purge if is_answered else None)
        return
    stage = partial(staging.from_clone, options.clone) if options.clone else staging.from_bundle
    choices = Choices(options.autostart, not options.no_start, not options.no_modify_path, bool(options.clone))
    install(Program(options.folder or host.program_folder()), stage, choices)


def main() -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace", line_buffering=True)
    options = _parser().parse_args()
    try:
        _run(options)
    except (SetupError, OSError) as error:
        print(error, file=sys.stderr)
        if options.error_file:
            options.error_file.write_text(f"{error}\n", encoding="utf-16", errors="replace")
        return 1
    except KeyboardInterrupt:
        print("\nStopped.", file=sys.stderr)
        return 130
    return 0
