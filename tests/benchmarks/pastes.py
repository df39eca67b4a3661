"""Scores `explain` on a folder of texts with an index.json: python -m tests.benchmarks.pastes FOLDER [-v]

For each text, the index has `id` (its file, without .txt) and these, with all words in lower case:

  quiet         the environment is not at fault: there must be an answer, no alarm, and no advice to install
  expect_words  otherwise the alarms hold each of these; a list gives alternatives
  never_words   words of a wrong or harmful answer
"""

import json
import sys
from pathlib import Path

import click

from torchkeeper import api
from torchkeeper.errors import BadInput
from torchkeeper.report import terminal


def words_of(findings):
    fixes = [line for finding in findings for fix in finding.fixes for line in (fix.summary, *fix.steps)]
    return " ".join([*(line for f in findings for line in (f.title, f.effect, *f.evidence)), *fixes]).lower()


def fault_in(text, answer):
    """Why `explain` gets the text wrong, or None."""
    try:
        results = api.explain(text)
    except BadInput:
        return "refused"
    alarms = [finding for result in results for finding in result.alarms]
    everything = words_of([finding for result in results for finding in result.findings])
    everything += " ".join(result.torch.version for result in results if result.torch)
    if answer["quiet"] and (alarms or "pip install" in everything):
        return "false alarm"
    if harmful := [word for word in answer["never_words"] if word in everything]:
        return f"says {harmful}"
    choices = [[words] if isinstance(words, str) else words for words in answer["expect_words"]]
    lacking = [words for words in choices if not any(word in words_of(alarms) for word in words)]
    if answer["quiet"]:
        return None
    if not alarms:
        return "no alarm"
    return f"lacks {lacking}" if lacking else None


def answers_in(folder):
    return {answer["id"]: answer for answer in json.loads((folder / "index.json").read_text(encoding="utf-8"))}


def main(folder, verbose=None):
    answers, right = answers_in(Path(folder)), 0
    for name, answer in answers.items():
        text = (Path(folder) / f"{name}.txt").read_bytes()
        fault = fault_in(text, answer)
        right += fault is None
        if fault or verbose:
            print(f"== {name}: {fault or 'right'}")
        if verbose and fault != "refused":
            click.echo("\n".join(map(terminal.check, api.explain(text))))
    print(f"{right} of {len(answers)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
