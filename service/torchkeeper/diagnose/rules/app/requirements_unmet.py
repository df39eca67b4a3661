"""The installed packages are not those that the app's requirements file asks for."""

from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.offers.missing import install_missing, is_installable
from torchkeeper.diagnose.rules.app import load_failures
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.model import REQUIREMENTS, Facts, Finding, digest
from torchkeeper.wording import change_line, listing


def judge(facts: Facts) -> Judgement:
    check = facts.app_check
    if check is None:
        return UNKNOWN
    app = check.app
    # A missing torch has its own rule, and the app's failure lists what it lacks.
    if app is None or app.state == "fails":
        return PASS
    unmet = [item for item in app.unmet if item.name != "torch" or item.installed]
    if not unmet:
        return PASS
    names = [item.name for item in unmet]
    basis = digest(unmet)
    evidence = (
        *(f"{change_line(update)}." for update in app.updates),
        *load_failures.change_lines(check, names),
        *(load_failures.unmet_line(app.name, item) for item in unmet[:10]),
    )
    if check.installs_requirements:
        start = manual(f"Start {app.name} while you are online", "It is checked again after that.")
        title = f"{app.name} will install {listing(names)} at its next start"
        return Finding("info", title, "That happens by itself.", evidence, (start,), basis)
    wanted = [item.requirement for item in unmet if is_installable(item)]
    fixes = [install_missing(facts, wanted, [REQUIREMENTS], load_failures.unused_lines(app))] if wanted else []
    fixes.append(manual(f"Run {app.name}'s own updater", "It installs what this version needs."))
    title = f"{app.name} lacks the {listing(names)} that it asks for"
    if all(item.installed for item in unmet):
        title = f"{app.name} asks for {'other versions' if len(names) > 1 else 'another version'} of {listing(names)}"
    effect = "It starts, but parts of it may fail or be out of date."
    return Finding("warning", title, effect, evidence, tuple(fixes), basis, parts=(REQUIREMENTS,))


RULE = Rule("requirements-unmet", judge, about_app=True)
