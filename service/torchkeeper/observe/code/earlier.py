"""Earlier code that git still has, for where there is no restore point."""

from torchkeeper.model import CodeVersion, Environment, SavedCode, SavedFolder
from torchkeeper.observe.code import code_files, git, versions
from torchkeeper.observe.code.places import Place
from torchkeeper.system import files


def commit_before_update(place: Place) -> str | None:
    with git.opened(place.path) as repository:
        return repository.before_last_update()


def version_at(environment: Environment, place: Place, repository: git.Repository, commit: str) -> CodeVersion:
    tree = repository.tree(commit)

    def read(path: str) -> str:
        return files.decode_text(repository.content(tree[path].blob), "utf-8") if path in tree else ""

    stated = versions.stated_version(environment, place, read)
    return CodeVersion(place.part, "git", stated, commit, made_at=repository.made_at(commit))


def at_commit(environment: Environment, place: Place, commit: str) -> SavedCode:
    with git.opened(place.path) as repository:
        tree = repository.tree(commit)
        version = version_at(environment, place, repository, commit)
        folders = [SavedFolder("", commit, repository.branch_to_return_to(commit))]
        index = repository.index()
    for path in code_files.submodules(place.path, index):
        if path in tree and tree[path].mode == git.SUBMODULE:
            folders.append(SavedFolder(path, tree[path].blob))
    return SavedCode(version, str(place.path), tuple(folders))
