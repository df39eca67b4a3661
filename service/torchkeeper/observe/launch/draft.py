"""A launch while it is being worked out from one script or settings file after another."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torchkeeper.knowledge.apps.profile import App
from torchkeeper.knowledge.variables import watched_names, watched_only
from torchkeeper.model import Launch
from torchkeeper.observe.launch.scripts.script_reader import Script
from torchkeeper.observe.launch.scripts.starts import OPTIONS_VARIABLES, options_in


@dataclass
class LaunchDraft:
    """Never store or show one: `options_variables` can hold a password. `finish` gives what is safe to keep."""

    variables: dict[str, str] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    app_options: tuple[str, ...] = ()
    # The next script may read or extend these two.
    unknown: dict[str, str] = field(default_factory=dict, repr=False)  # the values, as far as they are known
    options_variables: dict[str, str] = field(default_factory=dict, repr=False)  # such as COMMANDLINE_ARGS

    @classmethod
    def starting_from(cls, start: "LaunchDraft | Launch") -> "LaunchDraft":
        """A copy, so that one start can serve several environments."""
        draft = cls(dict(start.variables), dict(start.sources), start.flags, start.app_options)
        if isinstance(start, LaunchDraft):
            draft.unknown = dict(start.unknown)
            draft.options_variables = dict(start.options_variables)
        return draft

    def inherited(self) -> dict[str, str]:
        """The variables that the next script starts with."""
        return {**self.variables, **self.unknown, **self.options_variables}

    def set_variables(self, values: Mapping[str, Any], source: str) -> None:
        texts = {name: str(value) for name, value in values.items() if "\0" not in str(value)}
        for name, value in watched_only(texts).items():
            self.unknown.pop(name, None)
            self.variables[name] = value
            self.sources[name] = source
        for name in OPTIONS_VARIABLES & texts.keys():
            self.options_variables[name] = texts[name]

    def _unset(self, name: str) -> None:
        for values in (self.variables, self.sources, self.unknown, self.options_variables):
            values.pop(name, None)

    def keep_only(self, is_kept: Callable[[str], bool]) -> None:
        for name in self.inherited():
            if not is_kept(name):
                self._unset(name)

    def apply(self, script: Script, path: Path) -> None:
        for name in sorted((watched_names() | OPTIONS_VARIABLES) & {*script.variables, *script.unknown}):
            self._unset(name)
            value, line = script.variables.get(name) or (script.unknown[name], 0)
            if value is None:
                continue
            if name in OPTIONS_VARIABLES:
                self.options_variables[name] = value
            elif name in script.unknown:
                self.unknown[name] = value
            else:
                self.variables[name] = value
                self.sources[name] = f"{path}, line {line}"
        self.flags = script.flags or self.flags
        self.app_options += script.app_options

    def finish(self, possible_apps: Iterable[App]) -> Launch:
        """Of an app's options variable, only the options that a rule reads are kept."""
        options: list[str] = []
        for app in possible_apps:
            if app.options_variable:
                options += options_in(self.options_variables.get(app.options_variable))
        options += self.app_options
        return Launch(self.variables, self.sources, self.flags, tuple(dict.fromkeys(options)), tuple(self.unknown))
