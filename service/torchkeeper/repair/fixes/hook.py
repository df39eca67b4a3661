"""Writes the .pth file that gives an environment its defaults, and its app its flags, under any launcher."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from torchkeeper import codec
from torchkeeper.errors import BadInput, Refused, Unworkable
from torchkeeper.knowledge import fact_queries, signatures
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.knowledge.own_startup_files import HOOK_NAME
from torchkeeper.knowledge.variables import watched_names
from torchkeeper.model import WITHDRAWN, Arm, EditHook, Environment, Facts, Flags, Hook, Move, Plan
from torchkeeper.observe.apps import app_parts
from torchkeeper.observe.environments import layout
from torchkeeper.observe.packages.own_libraries import own_library_folders
from torchkeeper.observe.probes.early import SCRIPT
from torchkeeper.payload import launch_flags
from torchkeeper.repair.fixes.base import FixKind, Staging
from torchkeeper.repair.prepared import Prepared
from torchkeeper.repair.transaction import moves
from torchkeeper.repair.transaction.executor import Transaction
from torchkeeper.wording import listing

PRELOAD = "preload"  # the name under which `defaults --unset` turns it off

# Python can run a .pth line twice, so all parts are safe to repeat.
_VARIABLES = """\
import os, sys
for name in {dropped!a}:
    os.environ.pop(name, None)
for name, value in {defaults!a}:
    os.environ.setdefault(name, value)
for name, below in {own_folders!a}:
    os.environ.setdefault(name, os.path.join(sys.prefix, below))
"""
_FLAGS = """\
script = (getattr(sys, "argv", None) or [""])[0]
if os.path.basename(script).lower() in {scripts!a} and not hasattr(sys, "torchkeeper_flags"):
    sys.torchkeeper_flags = True
    root = os.path.normcase(os.path.dirname(os.path.realpath(script)))
    if root in [os.path.normcase(os.path.realpath(os.path.join(sys.prefix, path))) for path in {roots!a}]:
        site = next(folder for folder in sys.path if os.path.isfile(os.path.join(folder, {hook_name!a})))
        scope = {{"__name__": "__main__"}}
        exec({source!a}, scope)
        scope["apply"]({app!a}, root, site)
"""
_PRELOAD = """\
import os, sys
class TorchkeeperPreload:
    done = False
    def find_spec(self, name, path=None, target=None):
        if name == "torch" and not self.done:
            self.done = True
            try:
                site = next(folder for folder in sys.path if os.path.isfile(os.path.join(folder, {hook_name!a})))
                scope = {{}}
                exec({source!a}, scope)
                scope["preload"]([os.path.join(site, folder) for folder in {folders!a}])
            except Exception:
                pass
if not any(type(finder).__name__ == "TorchkeeperPreload" for finder in sys.meta_path):
    sys.meta_path.insert(0, TorchkeeperPreload())
"""
# Read before Python starts or before .pth files run, so a hook comes too late for them.
_TOO_EARLY = re.compile(r"LD_\w+|PYTHON[A-Z]+")


def _flags_code(environment: Environment, hook: Hook) -> str:
    located = app_parts.code_of(environment)
    if located is None or hook.flags == Flags():
        return ""
    code, root = located
    profile = profile_of(environment.app)
    roots = [str(root)]
    with suppress(ValueError):  # on another drive
        roots.append(os.path.relpath(root, environment.prefix))  # people move a portable install
    app = {
        **vars(hook.flags),
        "trials": [(trial.marker, vars(trial.before), vars(trial.after)) for trial in hook.trials],
        "files": code.option_files,
        "variable": profile.options_variable or "",
        "modules": {name: flag.module for name, flag in signatures.flags().items() if flag.module},
    }
    source = Path(launch_flags.__file__).read_text(encoding="utf-8")
    return _FLAGS.format(scripts=profile.entry_scripts, roots=roots, hook_name=HOOK_NAME, source=source, app=app)


def _variables_code(environment: Environment, hook: Hook) -> str:
    """A folder of the environment's own moves with it."""
    inside = f"{environment.prefix}{os.sep}"
    is_movable = environment.kind != "user"
    own = {name: value for name, value in hook.defaults.items() if is_movable and value.startswith(inside)}
    return _VARIABLES.format(
        dropped=list(hook.dropped),
        defaults=[pair for pair in hook.defaults.items() if pair[0] not in own],
        own_folders=[(name, value.removeprefix(inside)) for name, value in own.items()],
    )


def render(environment: Environment, hook: Hook, folders: list[str]) -> str:
    """The hook file's text. Pure ASCII, whatever the values hold: Python reads .pth files in the system's encoding."""
    code = _variables_code(environment, hook)
    if hook.preload:
        source = SCRIPT.with_name("preload.py").read_text(encoding="utf-8")
        code += _PRELOAD.format(hook_name=HOOK_NAME, source=source, folders=folders)
    code += _flags_code(environment, hook)
    guarded = "try:\n" + "".join(f"    {line}\n" for line in code.splitlines()) + "except Exception:\n    pass\n"
    return (
        "# This environment's defaults, written by torchkeeper. Deleting this file removes them and harms nothing.\n"
        f"{layout.HOOK_MARK}{codec.dumps({'format': layout.HOOK_FORMAT, **vars(hook)})}\n"
        f"import sys; exec({guarded!a}, {{}})\n"
    )


def check_variable(name: str, value: str) -> None:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or "\0" in value:
        raise BadInput(f"{name!r} is not the name of a variable. Write NAME=VALUE, with letters, digits and _ in NAME.")
    if _TOO_EARLY.fullmatch(name):
        raise BadInput(f"{name} is read before any default can apply. Set it in the script that starts the app.")


def _merged(present: Hook, action: EditHook) -> Hook:
    added = action.added
    overruled = {*action.unset, *added.dropped}
    # Dropping one of our own defaults needs no more than forgetting it.
    forgotten = set(added.dropped) & present.defaults.keys() - added.defaults.keys()
    dropped = [name for name in (*present.dropped, *added.dropped) if name not in {*action.unset, *forgotten}]
    defaults = {name: value for name, value in present.defaults.items() if name not in overruled} | added.defaults
    preload = (present.preload or added.preload) and PRELOAD not in action.unset
    return replace(present, defaults=defaults, dropped=tuple(dict.fromkeys(dropped)), preload=preload)


def refuse_if_hooks_do_not_run(environment: Environment) -> None:
    if not layout.runs_startup_files(environment):
        path_file = layout.path_file(environment.prefix)
        raise Refused(f'This Python runs no start-up files. Add the line "import site" to {path_file}, then try again.')


def _details(old: Hook, new: Hook) -> tuple[str, ...]:
    lines = [f"Default {name}={value}" for name, value in new.defaults.items() if old.defaults.get(name) != value]
    lines += [f"Ignore {name}" for name in new.dropped if name not in old.dropped]
    lines += [f"No longer set {name}" for name in old.defaults if name not in new.defaults]
    lines += [f"No longer ignore {name}" for name in old.dropped if name not in new.dropped]
    if new.preload and not old.preload:
        lines.append("Load this environment's own NVIDIA libraries first")
    if old.preload and not new.preload:
        lines.append("No longer load NVIDIA's libraries first")
    return tuple(lines)


def markers(environment: Environment) -> list[Path]:
    return sorted(environment.site_packages.glob(f"{WITHDRAWN}*"))


def write_hook(hook: Hook, facts: Facts, transaction: Transaction) -> tuple[Move, ...]:
    """The new hook has no withdrawn trial, so the files that withdrew them go."""
    environment = transaction.environment
    if hook != Hook():
        folders = [folder.relative_to(environment.site_packages).as_posix() for folder in own_library_folders(facts)]
        (transaction.site / HOOK_NAME).write_text(render(environment, hook, folders), encoding="ascii")
    leaving = (environment.site_packages / HOOK_NAME, *markers(environment))
    paths = [moves.relative(environment, path) for path in leaving]
    return moves.file_moves(environment, transaction.staging_for("env"), paths)


def stage_hook(action: EditHook, summary: str, facts: Facts, transaction: Transaction) -> Prepared:
    environment, present = transaction.environment, facts.fingerprint.hook
    refuse_if_hooks_do_not_run(environment)
    hook, asked_to_drop = _merged(present, action), action.added.dropped
    if still_set := [name for name in asked_to_drop if name in facts.launch.variables and name not in hook.dropped]:
        hook = replace(hook, dropped=(*hook.dropped, *still_set))
    if hook == present and not markers(environment):
        raise Unworkable("That is how it is set already.")

    plan = Plan(summary, _details(present, hook), write_hook(hook, facts, transaction))
    seen, after = fact_queries.variables(facts), fact_queries.after_hook(facts.launch.variables, hook)
    touched = {*asked_to_drop, *action.added.defaults}
    expected = {
        name: after.get(name) for name in touched & watched_names() if name not in seen or name in asked_to_drop
    }
    arm = Arm(
        "with the fix",
        {name: after[name] for name in touched if name in after},
        tuple(name for name in touched if name not in after),
        tuple(own_library_folders(facts)) if hook.preload and not present.preload else (),
    )
    return Prepared(plan, arm, variables=expected)


def variables_missed(prepared: Prepared, after: Facts) -> str | None:
    """Names the variables that did not reach torch. torch need not load: other things may be wrong too."""
    if after.probe is None:
        return None
    missed = [name for name, value in prepared.variables.items() if after.probe.variables.get(name) != value]
    return f"the setting of {listing(missed)} did not reach torch" if missed else None


class HookEdit(FixKind[EditHook]):
    def stage(self, action: EditHook, staging: Staging) -> Prepared:
        return stage_hook(action, staging.fix.summary, staging.facts, staging.transaction)

    def objection(self, action: EditHook, prepared: Prepared, after: Facts) -> str | None:
        return variables_missed(prepared, after)


KIND = HookEdit()
