"""The values every layer shares. Most are stored as JSON, so a new field needs a default and none may be renamed."""

from torchkeeper.model.actions import *  # noqa: F403
from torchkeeper.model.app import *  # noqa: F403
from torchkeeper.model.changes import *  # noqa: F403
from torchkeeper.model.checks import *  # noqa: F403
from torchkeeper.model.code import *  # noqa: F403
from torchkeeper.model.flags import *  # noqa: F403
from torchkeeper.model.pasted import *  # noqa: F403
from torchkeeper.model.plans import *  # noqa: F403
from torchkeeper.model.real_runs import *  # noqa: F403
from torchkeeper.model.runs import *  # noqa: F403
from torchkeeper.model.setup import *  # noqa: F403
from torchkeeper.model.tuning import *  # noqa: F403
