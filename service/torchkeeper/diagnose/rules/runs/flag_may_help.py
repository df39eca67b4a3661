"""The user's jobs keep showing something that a launch flag has cured for others."""

from collections.abc import Iterator

from torchkeeper.diagnose.offers import flags
from torchkeeper.diagnose.rules.rule import PASS, SEVERITY_ORDER, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.runs import symptoms
from torchkeeper.knowledge import signatures
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.model import Facts, Finding, RealRuns, Symptom
from torchkeeper.wording import counted, local_time


def _finding(facts: Facts, key: str, symptom: Symptom) -> Finding | None:
    row = symptoms.rows().get(symptom.row)
    if row:
        says = row.says.format(app=profile_of(facts.app).name)
        fixes = flags.trials(facts, symptoms.cures_in(row), "cure", key)
    elif symptom.row == symptoms.WAITS:
        says = "nodes run again for every job, though their inputs are the same"
        fixes = flags.trials(facts, signatures.cures_of_slow_jobs(symptoms.WAITS), "speed", key)
    else:
        return None
    if not fixes:
        return None
    # A job that is too large for the card is the user's own doing.
    is_alarm = row is not None and symptom.is_error and row.rule == "gpu-error" and not row.is_note
    return Finding(
        "warning" if is_alarm else "info",
        f"In your {symptom.workflow} workflow, {says}",
        "A launch flag has cured that on some PCs. Your next jobs can show whether it does here.",
        (f"It happened in {counted(symptom.times, 'job')}, last on {local_time(symptom.seen.at)}.",),
        tuple(fixes),
        basis=symptom.row,
        parts=(key,) if is_alarm else (),
        is_reminder=True,
    )


def _findings(facts: Facts, runs: RealRuns) -> Iterator[Finding]:
    for key, symptom in runs.log.symptoms.items():
        is_told = f"job:{key.rpartition(':')[2]}" in runs.log.failed_jobs  # job-failed has the same offers
        if not is_told and (finding := _finding(facts, key, symptom)):
            yield finding


def judge(facts: Facts) -> Judgement:
    if facts.runs is None:
        return UNKNOWN
    return min(_findings(facts, facts.runs), key=lambda finding: SEVERITY_ORDER[finding.severity], default=PASS)


RULE = Rule("flag-may-help", judge, about_app=True)
