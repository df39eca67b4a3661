"""Run by its folder's path, as in `python -I torchkeeper_setup install`."""

import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).absolute().parent.parent)

from torchkeeper_setup.cli import main  # noqa: E402

sys.exit(main())
