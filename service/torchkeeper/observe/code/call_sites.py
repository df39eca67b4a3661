"""What one file of a node does with the app's code once a job runs. The file is only parsed."""

import ast
import re
import warnings
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef
# Code behind such a test may well be meant for another version of the app.
_ASKS_FOR_VERSION = re.compile(r"hasattr|getattr|signature|varnames|(?i:version|legacy)|\b[A-Z_]{4,}\b|\bdir\(")


class Call(NamedTuple):
    positional: int
    named: tuple[str, ...]
    is_whole: bool  # it has no *these or **those

    @staticmethod
    def of(node: ast.Call) -> "Call":
        plain = [each for each in node.args if not isinstance(each, ast.Starred)]
        named = tuple(each.arg for each in node.keywords if each.arg)
        return Call(len(plain), named, len(plain) + len(named) == len(node.args) + len(node.keywords))


class Use(NamedTuple):
    name: str  # in full, as comfy.utils.upscale
    line: int
    call: Call | None = None


@dataclass
class CallSites:
    uses: list[Use] = field(default_factory=list)
    set_names: set[str] = field(default_factory=set)  # the attributes that it sets or patches, on anything
    tested_names: set[str] = field(default_factory=set)  # those that it has in quotes, as for hasattr
    functions: list[tuple[int, ast.arguments]] = field(default_factory=list)  # outside classes, with their lines


def parsed(source: bytes) -> ast.Module | None:
    """None also for code of a Python that is newer than ours."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _dotted(node: ast.expr) -> list[str]:
    if isinstance(node, ast.Name):
        return [node.id]
    if isinstance(node, ast.Attribute) and (inner := _dotted(node.value)):
        return [*inner, node.attr]
    return []


class _Reader:
    def __init__(self, modules: Collection[str]) -> None:
        self.found = CallSites()
        self.modules = modules
        self.imported: dict[str, set[str]] = {}  # each local name, and all that it may stand for
        self.mentions: list[tuple[list[str], int, Call | None]] = []

    def _bind(self, name: str, meaning: str = "") -> None:
        self.imported.setdefault(name, set()).add(meaning)

    def _note_call(self, node: ast.Call) -> None:
        called = node.func.attr if isinstance(node.func, ast.Attribute) else ""
        if "patch" in ".".join((*_dotted(node.func), called)) or _dotted(node.func) == ["setattr"]:
            texts = (each.value for each in node.args if isinstance(each, ast.Constant) and isinstance(each.value, str))
            self.found.set_names.update((text.rpartition(".")[2] for text in texts), Call.of(node).named)

    def _note(self, node: ast.AST, is_exposed: bool) -> None:
        match node:
            case ast.Import(names):
                for each in names:
                    top = each.name.partition(".")[0]
                    self._bind(each.asname or top, each.name if each.asname else top)
            case ast.ImportFrom(module, names, level):
                for each in names:
                    self._bind(each.asname or each.name, "" if level else f"{module}.{each.name}")
                    if is_exposed:
                        self.mentions.append(([each.asname or each.name], node.lineno, None))
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name) | ast.ClassDef(name):
                self._bind(name)
            case ast.Attribute(_, name, ast.Store()):
                self.found.set_names.add(name)
            case ast.Attribute() if is_exposed:
                self.mentions.append((_dotted(node), node.lineno, None))
            case ast.Constant(str(text)) if text.isidentifier():
                self.found.tested_names.add(text)
            case ast.Call():
                self._note_call(node)
                if is_exposed:
                    self.mentions.append((_dotted(node.func), node.lineno, Call.of(node)))

    def read(self, tree: ast.Module) -> CallSites:
        """What runs as the file loads is left out, since the app check has tried that."""
        pending: list[tuple[ast.AST, bool, bool]] = [(tree, False, False)]
        while pending:
            node, is_in_function, is_guarded = pending.pop()
            self._note(node, is_in_function and not is_guarded)
            if isinstance(node, ast.Try) and node.handlers:
                is_guarded = True
            elif isinstance(node, ast.If | ast.IfExp) and not is_guarded:
                is_guarded = bool(_ASKS_FOR_VERSION.search(ast.unparse(node.test)))
            for child in ast.iter_child_nodes(node):
                if isinstance(child, Function) and not isinstance(node, ast.ClassDef):
                    self.found.functions.append((child.lineno, child.args))
                pending.append((child, is_in_function or isinstance(node, Function), is_guarded))
        for words, line, call in self.mentions:
            meanings = self.imported.get(words[0], set()) if words else set()
            if len(meanings) == 1 and min(meanings).partition(".")[0] in self.modules:
                self.found.uses.append(Use(".".join((min(meanings), *words[1:])), line, call))
        self.found.uses.sort(key=lambda use: (use.line, use.name))
        return self.found


def call_sites(source: bytes, modules: Collection[str]) -> CallSites:
    """`modules` are the app's."""
    imports_app = re.search(rf"(?:import|from) +(?:{'|'.join(modules)})\b".encode(), source)
    tree = parsed(source) if imports_app else None
    return _Reader(modules).read(tree) if tree else CallSites()
