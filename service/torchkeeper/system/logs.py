"""The log of the tray or the window, neither of which has a terminal."""

import logging
from logging.handlers import RotatingFileHandler

from torchkeeper.secrets import LogFormatter
from torchkeeper.system import paths


def start(name: str) -> None:
    log_file = RotatingFileHandler(paths.log_folder() / f"{name}.log", "a", 500_000, 1, "utf-8", errors="replace")
    log_file.setFormatter(LogFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(handlers=[log_file])
