"""Adds to a finding who installed the package behind it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from torchkeeper.diagnose.rules.install import torch_replaced
from torchkeeper.diagnose.rules.speed import slowdown
from torchkeeper.knowledge.stack import in_stack
from torchkeeper.model import Facts, Finding
from torchkeeper.wording import origin_line


def _suspects(facts: Facts, finding: Finding, is_restorable: bool) -> list[str]:
    """The packages that may be behind a finding, the likeliest first."""
    culprits = [part.culprits[0] for part in facts.parts if part.id in finding.parts and part.culprits]
    if not is_restorable:
        return culprits
    in_title = [word for word in re.findall(r"[\w-]+", finding.title.lower()) if in_stack(word)]
    suspects = in_title + culprits
    if finding.rule != slowdown.RULE.name:
        suspects.append("torch")
    return suspects


def _with_origin(facts: Facts, finding: Finding, is_restorable: bool) -> Finding:
    name = next((name for name in _suspects(facts, finding, is_restorable) if name in facts.origins), None)
    if name is None or finding.severity == "info" or not facts.origins[name].command:
        return finding
    origin = facts.origins[name]
    effect = f"{finding.effect} {origin_line(name, facts.fingerprint.packages.get(name), origin)}"
    return replace(finding, effect=effect, evidence=(*finding.evidence, f"The command was: {origin.command}"))


def with_installers(facts: Facts, findings: Sequence[Finding], restorable: Collection[str]) -> list[Finding]:
    """A replaced torch that has also broken something counts as that one problem."""
    found = [_with_origin(facts, item, item.rule in restorable) for item in findings]
    others = (item for item in found if item.rule in restorable and item.rule != torch_replaced.RULE.name)
    harm = next((item.rule for item in others if item.is_alarm), None)
    return [replace(item, follows_from=harm) if item.rule == torch_replaced.RULE.name else item for item in found]
