"""Fetches the newest code of a clone's channel into a folder of ours.

An address may hold a password, so of an address only the host is ever put into a message.
"""

import errno
import logging
import os
import re
import shutil
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from dulwich import client as clients
from dulwich.config import apply_instead_of
from dulwich.errors import NotGitRepository
from dulwich.graph import can_fast_forward
from dulwich.object_store import DiskObjectStore, ObjectStoreGraphWalker
from dulwich.objects import ObjectID
from dulwich.refs import Ref

from torchkeeper.errors import Refused, TorchkeeperError, Unworkable
from torchkeeper.knowledge.tables import numbers
from torchkeeper.observe.code import code_files, git
from torchkeeper.observe.code.git import Repository
from torchkeeper.system import writing
from torchkeeper.wording import one_line

_RELEASE = re.compile(r"refs/tags/v?(\d+(?:\.\d+)+)")
_OWN_COMMIT = re.compile(r"^(commit|cherry-pick|revert)(?! \(initial)|Merge made")  # in the reflog
_PATIENCE_S = 15

logging.getLogger("urllib3").setLevel(logging.ERROR)  # it warns of each retry, with a part of the address


class NoAnswer(Refused):
    """A remote could not be reached, so it is not known what it has."""


class Channel(NamedTuple):
    remote: str
    branch: str | None = None  # a full ref of the remote's; with none, the clone follows releases
    release: tuple[int, ...] = ()  # the one that it is at

    def newest(self, refs: Mapping[str, str]) -> str | None:
        """The ref to move to. None if the clone is at the newest release."""
        if self.branch is None:
            newest = max(refs, key=_release_of, default="")
            return newest if _release_of(newest) > self.release else None
        if self.branch not in refs:
            raise Unworkable(f"its remote no longer has the branch {_short(self.branch)}")
        return self.branch


@dataclass(frozen=True)
class Fetched:
    commit: str
    objects: Path  # those that the clone lacks
    repository: Path  # its .git
    refs: dict[str, str]  # as a fetch would have set them

    def hand_over(self) -> None:
        """Does to the clone what `git fetch` would have. Later fetches build on these objects, so undo leaves them."""
        packs = self.repository / "objects" / "pack"
        packs.mkdir(exist_ok=True)
        for file in sorted(self.objects.glob("pack/*.*"), key=lambda path: path.suffix == ".idx"):
            if not (packs / file.name).exists():
                partial = packs / f"tmp_{file.name}_torchkeeper"  # git ignores such a name, and clears it away in time
                shutil.copyfile(file, partial)
                writing.sync(partial)
                writing.rename(partial, packs / file.name)
        writing.sync(packs)
        for ref, target in self.refs.items():
            (self.repository / ref).parent.mkdir(parents=True, exist_ok=True)
            writing.write_atomically(self.repository / ref, f"{target}\n")


def _short(branch: str) -> str:
    return one_line(branch.removeprefix("refs/heads/"), 80)


def _release_of(ref: str) -> tuple[int, ...]:
    found = _RELEASE.fullmatch(ref)
    return numbers(found[1]) if found else ()


def _texts(refs: Mapping[Any, Any]) -> dict[str, str]:
    return {os.fsdecode(name): target.decode() for name, target in refs.items() if target}


def _setting(repository: Repository, section: str, which: str, name: str) -> str | None:
    try:
        return os.fsdecode(repository.repo.get_config().get((section.encode(), os.fsencode(which)), name.encode()))
    except KeyError:
        return None


def channel_of(repository: Repository) -> Channel:
    head = repository.head()
    if head.branch:
        name = head.branch.removeprefix("refs/heads/")
        remote, theirs = (_setting(repository, "branch", name, key) for key in ("remote", "merge"))
        return Channel(remote or "origin", theirs or head.branch)
    tags = {f"refs/tags/{name}": tag for name, tag in _texts(repository.repo.refs.as_dict(Ref(b"refs/tags"))).items()}
    for ref in sorted(filter(_release_of, tags), key=_release_of, reverse=True):
        if repository.has_commit(tags[ref]) and repository.peeled(tags[ref]) == head.commit:
            return Channel("origin", release=_release_of(ref))
    raise Unworkable("it is held at one commit, and follows neither a branch nor the releases")


def _client_for(repository: Repository, address: str) -> tuple[clients.GitClient, str]:
    settings = repository.repo.get_config_stack()  # with the user's proxy
    connections: Any = None
    if address.startswith(("http://", "https://")):
        connections = clients.default_urllib3_manager(settings, base_url=address, timeout=_PATIENCE_S)
    client, path = clients.get_transport_and_path(address, pool_manager=connections, timeout=_PATIENCE_S)
    if isinstance(client, clients.LocalGitClient):
        return client, os.path.join(repository.repo.path, unquote(path) if address.startswith("file:") else path)
    if not isinstance(client, clients.AbstractHttpGitClient | clients.TCPGitClient):
        raise Unworkable("its remote asks for a login over SSH, which is a job for git itself")
    return client, path


def _why(error: Exception, address: str) -> TorchkeeperError:
    host = urlsplit(address).hostname if "://" in address else None
    remote = f"its remote at {one_line(host, 80)}" if host else "its remote"
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return Refused("the disk is full")
    if isinstance(error, NotGitRepository):
        return Unworkable(f"{remote} has gone")
    status = re.match(r"unexpected http resp (\d+)", str(error))
    if isinstance(error, clients.HTTPUnauthorized) or (status and status[1] == "403"):
        return Unworkable(f"{remote} asks for a login. It may have been made private, or removed")
    if status:
        return NoAnswer(f"{remote} answered with error {status[1]}")
    return NoAnswer(f"{remote} could not be reached, or broke off. Check your connection")


def _download(
    repository: Repository, channel: Channel, address: str, objects: Path, go_on: Callable[[], None]
) -> dict[str, str]:
    """The newest ref with what it names, or nothing."""
    repo, chosen = repository.repo, {}

    def choose(refs: Mapping[Any, Any], depth: int | None = None) -> list[ObjectID]:
        theirs = _texts(refs)
        if ref := channel.newest(theirs):
            chosen[ref] = theirs[ref]
        return [ObjectID(target.encode()) for target in chosen.values() if not repository.has_commit(target)]

    # Unlike the repository's own walker, this one cannot write to it.
    walker = ObjectStoreGraphWalker([repo.head()], repo.get_parents, shallow=repo.get_shallow())
    client, path = _client_for(repository, address)
    with (objects / "download").open("w+b") as pack:

        def receive(data: bytes) -> int:
            go_on()
            return pack.write(data)

        prefix = [os.fsencode(channel.branch or "refs/tags/")]
        result = client.fetch_pack(path, choose, walker, receive, ref_prefix=prefix)
        if (result.new_shallow or set()) - repo.get_shallow():
            raise Unworkable("its remote has only a part of its history")
        if pack.tell() and not all(map(repository.has_commit, chosen.values())):
            pack.seek(0)
            with closing(DiskObjectStore(objects)) as store:
                store.alternates.append(repo.object_store)  # the pack may hold only differences from those
                store.add_thin_pack(pack.read, None, lambda _: go_on())
                store.alternates.clear()
    return chosen


def _is_newer(repository: Repository, commit: str) -> bool:
    """False if the clone has that commit already, and more of its own. Raises if the two have parted."""
    ours, theirs = ObjectID(repository.head().commit.encode()), ObjectID(commit.encode())
    if can_fast_forward(repository.repo, ours, theirs):
        return True
    if can_fast_forward(repository.repo, theirs, ours):
        return False
    if any(_OWN_COMMIT.search(step.message) for step in repository.reflog()):
        raise Unworkable("it has commits of your own, which only git can merge with the update")
    raise Unworkable("its remote has rewritten its history, so the new code does not continue yours")


def fetch(folder: Path, objects: Path, go_on: Callable[[], None]) -> Fetched | None:
    """None if there is nothing newer. An error's message continues a sentence about the clone. `go_on` may raise."""
    with git.opened(folder) as repository:
        channel = channel_of(repository)
        address = _setting(repository, "remote", channel.remote, "url")
        if not address:
            raise Unworkable("it has no remote")
        address = apply_instead_of(repository.repo.get_config_stack(), address)
        try:
            DiskObjectStore.init(objects).close()
            chosen = _download(repository, channel, address, objects, go_on)
        except TorchkeeperError:
            raise
        except Exception as error:  # of the network, of urllib3 or of dulwich
            raise _why(error, address) from None
    for ref, target in chosen.items():
        with git.opened(folder, objects) as repository:
            commit = repository.peeled(target)
            if commit == repository.head().commit or (channel.branch and not _is_newer(repository, commit)):
                return None
            own = ref.replace("refs/heads/", f"refs/remotes/{channel.remote}/", 1)
            is_settable = own.startswith(("refs/remotes/", "refs/tags/")) and code_files.is_safe(own)
            return Fetched(commit, objects, repository.folder, {own: target} if is_settable else {})
    return None
