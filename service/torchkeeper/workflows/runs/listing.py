"""What is known of an environment's real runs."""

from torchkeeper.diagnose.runs.timings import slow_nodes
from torchkeeper.knowledge.apps import profile_of
from torchkeeper.model import Environment, JobList
from torchkeeper.store import history, memos, watchlist
from torchkeeper.store.settings import Settings


def _not_covered(environment: Environment, settings: Settings, unread: str | None) -> str | None:
    app = profile_of(environment.app)
    if app.runs is None:
        return (
            f"{app.name or 'This program'} leaves no record of its jobs that torchkeeper can read, so jobs that fail or"
            " get slower go unnoticed. Have torchkeeper explain an error, and it looks at what changed here."
        )
    if not settings.read_runs:
        return "Jobs are not read, because read_runs is off in the settings."
    if environment.id not in watchlist.load().watched:
        return "Jobs are read only while the environment is watched."
    return f"The jobs of the last start could not be read, because {unread}." if unread else None


def job_list(environment: Environment, settings: Settings) -> JobList:
    log = memos.RUN_LOG.load(environment.id)
    start = log.start if log else None
    slow = {part.partition(":")[2]: seconds for part, seconds in slow_nodes(start).items()}
    return JobList(
        tuple(history.jobs(environment.id)), slow, _not_covered(environment, settings, start.unread if start else None)
    )
