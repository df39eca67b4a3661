"""Where an environment keeps its own NVIDIA libraries."""

from pathlib import Path

from torchkeeper.model import Facts
from torchkeeper.observe.packages.torch_files import library_folders


def own_library_folders(facts: Facts) -> list[Path]:
    """The environment's folders of NVIDIA libraries.

    The folder with the cuDNN that torch means to use comes first: of two files with one name, the first wins.
    """
    assert facts.environment
    cudnn, site = facts.fingerprint.cudnn, facts.environment.site_packages
    folders = list(library_folders(site))
    if cudnn and cudnn.folder:
        folders.insert(0, cudnn.folder)
    return [folder for folder in dict.fromkeys(folders) if folder.is_relative_to(site) and folder.is_dir()]
