"""Where an app takes its nodes and their settings from, given its options and its extra_model_paths.yaml."""

import os
from collections.abc import Iterator
from pathlib import Path

from torchkeeper.knowledge.apps.profile import Code, Nodes
from torchkeeper.model import Environment, Launch
from torchkeeper.system import files


class AppFolders:
    def __init__(self, code: Code, root: Path, environment: Environment, launch: Launch) -> None:
        """`root` is the folder of the app's code."""
        self._root = root
        self._options = launch.app_options
        self._starts_in = [folder for folder in (environment.app_dir, root) if folder]
        self.gaps: list[str] = []  # a sentence for each place that could not be read
        self.data = self._moved(code.data_option, root)
        self.settings = None
        if code.settings:
            self.settings = self._moved(code.settings_option, self._in_data(code.settings), is_needed=False)
        self.paths_files = [root / code.paths_file] if code.paths_file else []
        if code.paths_option in self._options:
            named = [self._found(text) for text in self._values(code.paths_option)]
            self.paths_files += filter(None, named)
            if not (named and all(named)):
                self._note_gap(code.paths_option)
        self.of_nodes = {group: list(self._folders_of(group)) for group in code.nodes}

    def _in_data(self, name: str) -> Path | None:
        return self.data / name if self.data else None

    def _values(self, option: str | None) -> list[str]:
        return [word.partition("=")[2] for word in self._options if word.startswith(f"{option}=")]

    def _found(self, text: str) -> Path | None:
        places = (Path(os.path.normpath(folder / os.path.expanduser(text))) for folder in self._starts_in)
        return next(filter(os.path.exists, places), None)

    def _note_gap(self, option: str | None) -> None:
        self.gaps.append(f"Not tried: what the app loads by {option}, as the place that it names was not found.")

    def _moved(self, option: str | None, usual: Path | None, is_needed: bool = True) -> Path | None:
        """The place that the option names, or the usual one if the app is started without that option."""
        if option not in self._options:
            return usual
        values = self._values(option)
        found = self._found(values[-1]) if values else None
        if found is None and (is_needed or not values):
            self._note_gap(option)
        return found

    def _folders_of(self, group: Nodes) -> Iterator[Path]:
        if group.is_built_in:
            yield self._root / group.folder
            return
        own = self._moved(group.moved_by, self._in_data(group.folder))
        more = (folder for file in self.paths_files for folder in self._named_in(file, group.folder))
        yield from {os.path.realpath(folder): folder for folder in (own, *more) if folder}.values()

    def _named_in(self, file: Path, key: str) -> list[Path]:
        text = files.read_utf8(file)
        if key not in text:
            return []
        import yaml  # few apps have such a file, and this import is a thirtieth of a quick check

        try:
            sections = [section for section in (yaml.safe_load(text) or {}).values() if section and key in section]
            found = []
            for section in sections:
                base = file.parent / os.path.expandvars(os.path.expanduser(section.get("base_path") or ""))
                found += [Path(os.path.normpath(base / line)) for line in section[key].split("\n") if line]
        except (yaml.YAMLError, AttributeError, TypeError, ValueError, RecursionError):
            self.gaps.append(f"Not tried: the nodes that {file} names, as there is a mistake in that file.")
            return []
        for folder in found:
            if not os.path.isdir(folder):
                self.gaps.append(f"{file} names a folder of nodes that is not there: {folder}")
        return found
