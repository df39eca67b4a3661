"""The values every layer shares. Most are stored as JSON, so a new field needs a default and none may be renamed."""

from torchkeeper.model._app import *  # noqa: F403
from torchkeeper.model._changes import *  # noqa: F403
from torchkeeper.model._checks import *  # noqa: F403
from torchkeeper.model._pasted import *  # noqa: F403
from torchkeeper.model._runs import *  # noqa: F403
from torchkeeper.model._setup import *  # noqa: F403
