"""A job's graph, reduced to what can be stored and compared: hashes, node types and the names of models."""

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from PIL import Image

from torchkeeper.model import NodeType, digest
from torchkeeper.system import files
from torchkeeper.wording import one_line

_MODEL_FILE = re.compile(r"[^\n]{1,300}\.(?:safetensors|sft|ckpt|pth?|bin|gguf|onnx|engine)", re.IGNORECASE)
_INPUT_FILE = re.compile(r"([^\n\0]{1,300}\.\w{2,5})(?: \[(input|output|temp)\])?")
_SEED = re.compile(r"seed", re.IGNORECASE)


class GraphNode(msgspec.Struct):
    class_type: str
    inputs: dict[str, Any] = {}


def texts_in(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            pending += item.values()
        elif isinstance(item, list):
            pending += item


def _reach(start: Iterable[str], links: Mapping[str, Iterable[str]]) -> set[str]:
    found = set(start)
    pending = list(found)
    while pending:
        new = set(links.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


class Graph:
    """Nodes go by their ids, except in hashes: the app's page may number them anew."""

    def __init__(
        self, nodes: Mapping[str, GraphNode], outputs: Iterable[str], types: Mapping[str, NodeType], inputs: Path
    ) -> None:
        """`outputs` are the nodes that the job was to run, and `inputs` is the folder of input pictures."""
        self._types = types
        self._input_folder = inputs
        self._links = {key: self._links_of(node, nodes) for key, node in nodes.items()}
        needed = _reach(nodes.keys() & set(outputs), {key: links.values() for key, links in self._links.items()})
        self.nodes = {key: node for key, node in nodes.items() if key in needed}
        self.all_nodes = nodes

    @staticmethod
    def _links_of(node: GraphNode, nodes: Mapping[str, GraphNode]) -> dict[str, str]:
        """For each input that comes from another node, that node."""
        pairs = ((name, value) for name, value in node.inputs.items() if isinstance(value, list) and len(value) == 2)
        return {name: value[0] for name, value in pairs if isinstance(value[0], str) and value[0] in nodes}

    def type_of(self, key: str) -> NodeType:
        return self._types.get(self.nodes[key].class_type, NodeType())

    def _values(self, key: str) -> dict[str, Any]:
        return {name: value for name, value in self.nodes[key].inputs.items() if name not in self._links[key]}

    @cached_property
    def _labels(self) -> dict[str, str]:
        """A hash of each node's place: its type, and what feeds it over two links."""
        labels = {key: node.class_type for key, node in self.nodes.items()}
        for _ in range(2):
            fed_by = {key: sorted((name, labels[other]) for name, other in self._links[key].items()) for key in labels}
            labels = {key: digest(labels[key], fed_by[key]) for key in labels}
        return labels

    @cached_property
    def models(self) -> tuple[str, ...]:
        """Only from lists to choose from: a prompt may end in such a name too."""
        found: set[str] = set()
        for key in self.nodes:
            for name, value in self._values(key).items():
                if name in self.type_of(key).choices or isinstance(value, dict):  # as a stack of LoRAs is
                    found.update(filter(_MODEL_FILE.fullmatch, texts_in(value)))
        return tuple(sorted(one_line(re.split(r"[\\/]", name)[-1], 120) for name in found))

    @cached_property
    def id(self) -> str:
        return digest(sorted(self._labels.values()), self.models)

    @cached_property
    def node_types(self) -> dict[str, NodeType]:
        known = (key for key, node in self.nodes.items() if node.class_type in self._types)
        return {self.nodes[key].class_type: self.type_of(key) for key in known}

    def _input_size(self, choice: str) -> object:
        """One picture takes as long as another of its size."""
        named = _INPUT_FILE.fullmatch(choice)
        if named is None or _MODEL_FILE.fullmatch(choice):
            return choice
        folder = self._input_folder if named[2] in (None, "input") else self._input_folder.parent / named[2]
        path = Path(os.path.normpath(folder / named[1]))
        if not (path.is_relative_to(folder) and os.path.isfile(path)):
            return choice
        with contextlib.suppress(Exception), Image.open(path) as picture:  # each format raises errors of its own
            if not getattr(picture, "is_animated", False):
                return picture.size
        return choice, files.signature(path)

    def _setting(self, kind: NodeType, name: str, value: Any) -> object:
        """What of an input's value bears on the work. None if nothing does."""
        if _SEED.search(name):
            return None
        if isinstance(value, bool):
            return value
        if isinstance(value, (int, float)):
            return float(value) if abs(value) < 1e300 else None
        if isinstance(value, dict):
            return sorted((key, item) for key, item in value.items() if isinstance(item, (int, float)))
        if not isinstance(value, str):
            return None
        if name in kind.choices:
            return self._input_size(value)
        is_prose = " " in value and not re.search(r"[\\/]", value)
        return None if name in kind.prompts or is_prose or kind.is_output else value

    @cached_property
    def _seed_nodes(self) -> set[str]:
        """Those that feed nothing but seeds, whatever they call their own input."""
        links = [(name, other) for key in self.nodes for name, other in self._links[key].items()]
        seeds = {other for name, other in links if _SEED.search(name)}
        return seeds - {other for name, other in links if not _SEED.search(name)}

    def _settings_of(self, key: str) -> Iterator[tuple[str, object]]:
        if key in self._seed_nodes:
            return
        for name, value in self._values(key).items():
            setting = self._setting(self.type_of(key), name, value)
            if setting is not None:
                yield digest(self._labels[key], name)[:8], setting

    @cached_property
    def settings(self) -> dict[str, str]:
        """The hashes are too short to tell what the value was."""
        values: dict[str, list[str]] = {}
        for key in self.nodes:
            for name, value in self._settings_of(key):
                values.setdefault(name, []).append(ascii(value))
        return {name: digest(sorted(each))[:5] for name, each in values.items()}

    @property
    def switches(self) -> tuple[str, ...]:
        """The keys of the settings that are no numbers or sizes."""
        return tuple(
            name for key in self.nodes for name, value in self._settings_of(key) if isinstance(value, (bool, str))
        )

    def chosen(self) -> Iterator[tuple[str, list[str]]]:
        """Each node's type, with what is picked from its lists, files aside."""
        for key, node in self.nodes.items():
            picked = (str(value) for name, value in self._values(key).items() if name in self.type_of(key).choices)
            yield node.class_type, [each for each in picked if "." not in each]

    def free_texts(self) -> list[str]:
        """All that the user has typed, in any node."""
        found: list[str] = []
        for node in self.all_nodes.values():
            choices = self._types.get(node.class_type, NodeType()).choices
            found += (text for name, value in node.inputs.items() if name not in choices for text in texts_in(value))
        return found

    def had_to_run(self, previous: "Graph") -> set[str]:
        """The nodes whose inputs differ from those in the job before, and all that they feed."""
        feeds: dict[str, list[str]] = {}
        for key in self.nodes:
            for other in self._links[key].values():
                feeds.setdefault(other, []).append(key)
        return _reach((key for key, node in self.nodes.items() if previous.nodes.get(key) != node), feeds)

    def places(self, keys: Collection[str]) -> list[str]:
        return sorted(label for key, label in self._labels.items() if key in keys)
