"""Which drives may be searched."""

import sys
from pathlib import Path

import psutil

_REMOTE = ("nfs", "cifs", "smb", "fuse.", "9p", "afs", "ceph", "davfs", "autofs", "drvfs", "lustre", "glusterfs")


def remote_mounts() -> set[str]:
    """Mount points whose listing may go over a network."""
    return {
        partition.mountpoint
        for partition in psutil.disk_partitions(all=True)
        if partition.fstype.lower().startswith(_REMOTE) or "remote" in partition.opts.split(",")
    }


def data_drives() -> list[Path]:
    """Local drives where people unpack apps, besides their home folder."""
    partitions = psutil.disk_partitions()
    if sys.platform == "win32":
        return [Path(partition.mountpoint) for partition in partitions if "fixed" in partition.opts.split(",")]
    mounted = [Path(part.mountpoint) for part in partitions if part.mountpoint.startswith(("/mnt/", "/media/"))]
    return mounted + [Path(part.mountpoint) for part in partitions if part.mountpoint.startswith("/run/media/")]
