"""What a fix does: one small type for each kind of fix.

An action's tag names its module in `repair/fixes`. The history stores actions, so no tag or field may be renamed.
"""

from enum import Enum
from typing import ClassVar

import msgspec

from torchkeeper.model.flags import Goal
from torchkeeper.model.setup import Hook


class Action(msgspec.Struct, frozen=True, tag_field="kind"):
    # If so, the user gets commands instead wherever conda or the system owns torch.
    changes_packages: ClassVar[bool] = False


class ManualSteps(Action, frozen=True, tag="manual"):
    """Nothing: only the user can take the fix's steps."""


class SwapCudnn(Action, frozen=True, tag="cudnn"):
    changes_packages = True
    minimum: str | None = None
    exact: str | None = None


class EditHook(Action, frozen=True, tag="hook"):
    added: Hook = Hook()  # merged into the present hook
    unset: tuple[str, ...] = ()  # names taken out of it


class SetFlags(Action, frozen=True, tag="flags"):
    add: tuple[str, ...] = ()  # each with its values, as in "--reserve-vram 2"
    remove: tuple[str, ...] = ()  # ours are taken out, and the user's own are masked
    goal: Goal | None = None  # makes it a trial
    trouble: str | None = None  # as in FlagTrial


class TuneMiopen(Action, frozen=True, tag="miopen"):
    """Times a few settings, and keeps the fastest."""


class SetGuard(Action, frozen=True, tag="guard"):
    on: bool


class ChangePackages(Action, frozen=True, tag="packages"):
    changes_packages = True
    install: tuple[str, ...] = ()  # requirements
    remove: tuple[str, ...] = ()


class InstallMissing(Action, frozen=True, tag="missing"):
    changes_packages = True
    install: tuple[str, ...]  # requirements, which pip resolves
    notes: tuple[str, ...] = ()  # on the lines of the requirements file that are left out


class InstallEarlier(Action, frozen=True, tag="earlier_versions"):
    """Going back where there is no restore point."""

    changes_packages = True
    install: tuple[str, ...]  # NAME==VERSION


class InstallBuild(Action, frozen=True, tag="build"):
    changes_packages = True
    builds: tuple[str, ...]  # torch versions with their variant, best first


class UpgradeTorch(Action, frozen=True, tag="upgrade"):
    changes_packages = True
    builds: tuple[str, ...]


class ClearRecords(Action, frozen=True, tag="tidy"):
    changes_packages = True
    folders: tuple[str, ...]  # of metadata, in site-packages


class RestoreScope(Enum):
    TORCH = "torch"  # its whole stack
    CULPRITS = "culprits"  # the fewest packages that mend the fix's parts
    EVERYTHING = "everything"


class Restore(Action, frozen=True, tag="restore"):
    scope: RestoreScope
    point: str | None = None  # the id of a restore point; None: the one with the last good torch


class TakeBack(Action, frozen=True, tag="take_back"):
    """The way back from an update of code, as a trial has found it; or from what real runs point to."""

    code: tuple[str, ...]  # the ids of the app and the nodes whose code goes back
    packages: tuple[str, ...] = ()
    point: str | None = None  # the id of the restore point with the packages, and with the code unless `commits` has it
    commits: tuple[tuple[str, str], ...] = ()  # a part's id, and the earlier commit that git still has
    lost: tuple[str, ...] = ()  # the ids of the parts that stopped loading in the trial
    is_tried: bool = True  # if not, more may have to go back with it, for all to load


class UpdateCode(Action, frozen=True, tag="update"):
    """Moves clones to the newest code of their remotes, as far as a trial shows that nothing breaks."""

    parts: tuple[str, ...] = ()  # with none, the app and every node that is on
    expendable: tuple[str, ...] = ()  # the ids of nodes to switch off if they would break, rather than hold back


class SwitchNodes(Action, frozen=True, tag="switch"):
    parts: tuple[str, ...]
    on: bool


AnyAction = (
    ManualSteps
    | SwapCudnn
    | EditHook
    | SetFlags
    | TuneMiopen
    | SetGuard
    | ChangePackages
    | InstallMissing
    | InstallEarlier
    | InstallBuild
    | UpgradeTorch
    | ClearRecords
    | Restore
    | TakeBack
    | UpdateCode
    | SwitchNodes
)
