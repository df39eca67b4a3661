"""Starts the app check: python torchkeeper_app_probe.py REQUEST.json"""

import importlib
import os
import sys
import types

if __name__ == "__main__":
    # As a package: embedded Python does not search a script's folder, and no name of ours should shadow a module.
    here, package = os.path.dirname(os.path.abspath(__file__)), types.ModuleType("torchkeeper_app")
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    package.__path__ = [here]
    sys.modules[package.__name__] = package
    importlib.import_module("torchkeeper_app.parts").main(sys.argv[1])
    os._exit(0)  # a package's threads and exit handlers could hold the process
