#!/usr/bin/env python3
"""Builds the Windows installer. Runs on Linux, and needs makensis and micromamba."""

import sys

from setup_exe.build import main

if __name__ == "__main__":
    sys.exit(main())
