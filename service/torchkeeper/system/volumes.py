"""Which drives may be searched."""

import sys
from pathlib import Path

if sys.platform == "win32":
    import ctypes
    import string

    _FIXED, _REMOTE = 3, 4

    def _drives(kind: int) -> list[str]:
        """Windows' drives.

        By type alone: psutil also asks for each volume's label, which hangs on a network drive that is away.
        """
        roots = (f"{letter}:\\" for letter in string.ascii_uppercase)
        return [root for root in roots if ctypes.windll.kernel32.GetDriveTypeW(root) == kind]

    def remote_mounts() -> set[str]:
        return set(_drives(_REMOTE))

    def data_drives() -> list[Path]:
        return list(map(Path, _drives(_FIXED)))

else:
    import psutil

    _REMOTE = ("nfs", "cifs", "smb", "fuse.", "9p", "afs", "ceph", "davfs", "autofs", "drvfs", "lustre", "glusterfs")

    def remote_mounts() -> set[str]:
        """Mount points whose listing may go over a network."""
        return {item.mountpoint for item in psutil.disk_partitions(all=True) if item.fstype.startswith(_REMOTE)}

    def data_drives() -> list[Path]:
        """Local drives where people unpack apps, besides their home folder."""
        points = (partition.mountpoint for partition in psutil.disk_partitions())
        return [Path(point) for point in points if point.startswith(("/mnt/", "/media/", "/run/media/"))]
