"""Writes the tray's icon to a .png or .ico file. Run by a Python that has torchkeeper."""

import sys

from torchkeeper_tray import icons

if __name__ == "__main__":
    smaller = [icons.draw("healthy", size) for size in (16, 24, 32, 48, 64)]
    icons.draw("healthy", 256).save(sys.argv[1], append_images=smaller if sys.argv[1].endswith(".ico") else [])
