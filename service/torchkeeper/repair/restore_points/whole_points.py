"""Chooses among restore points by all their packages. `restore_points` chooses by torch's stack."""

from collections.abc import Collection

from torchkeeper.errors import BadInput, Refused
from torchkeeper.model import Environment
from torchkeeper.observe.packages import distributions
from torchkeeper.observe.packages.distributions import Distribution
from torchkeeper.repair.restore_points import other_packages, saved_points
from torchkeeper.repair.restore_points.saved_point import Saved


def present_packages(environment: Environment) -> dict[str, Distribution]:
    return other_packages.ours_to_change(distributions.in_folder(environment.site_packages))


def differences(environment: Environment, saved: Saved, present: dict[str, Distribution]) -> tuple[str, ...]:
    """What going back would change: torch first, and last the packages that it would remove."""
    versions = saved.point.packages | (saved.point.others or {})
    changed = (name for name in versions if name not in present or present[name].version != versions[name])
    return (
        *(f"{name} {versions[name]}" for name in sorted(changed, key=lambda name: (name != "torch", name))),
        *(
            f"another build of {name} {versions[name]}"
            for name in other_packages.other_builds(environment, saved, present)
        ),
        *(f"no {name}" for name in other_packages.added_since(saved.point, present)),
    )


def any_by_id(environment: Environment, point_id: str) -> Saved:
    saved = next((item for item in saved_points.all_points(environment) if item.point.id == point_id), None)
    if saved is None:
        raise BadInput(f"{environment.name} has no restore point {point_id[:40]}. `torchkeeper history` lists them.")
    return saved


def by_id(environment: Environment, point_id: str) -> Saved:
    """A point to go back to."""
    saved = any_by_id(environment, point_id)
    if saved.point.python != environment.python_version:
        raise Refused(f"That restore point is for Python {saved.point.python}, not {environment.python_version}.")
    return saved


def way_back(environment: Environment) -> Saved | None:
    """The newest point before the packages that are installed now."""
    from torchkeeper.repair.restore_points.putting_back import Differences

    present = present_packages(environment)
    usable = [saved for saved in saved_points.saved_points(environment) if not saved_points.was_left(saved)]
    # Only the newest can be the present state: a broken one may well have the versions of an older point.
    newest = next((saved for saved in usable if saved.point.others is not None), next(iter(usable), None))
    here = newest if newest and not differences(environment, newest, present) else None
    if here and Differences(environment, here).all_altered():
        return here
    earlier = [
        saved for saved in usable[usable.index(here) if here else 0 :] if differences(environment, saved, present)
    ]
    return next((saved for saved in earlier if not saved.point.passed_over), next(iter(earlier), None))


def where_loaded(environment: Environment, parts: Collection[str]) -> Saved | None:
    """The newest point in which these parts of the app loaded, or else in which most of them did."""
    whole = [saved for saved in saved_points.saved_points(environment) if saved.point.others is not None]
    best = max(whole, key=lambda saved: len(set(parts) & set(saved.point.loaded)), default=None)
    # With no known app, a package is tried only once something has changed.
    is_known = best and any(part in best.point.loaded or part.startswith("package:") for part in parts)
    return (whole[0] if all(part.startswith("package:") for part in parts) else best) if is_known else None


def of_same_stack(environment: Environment) -> list[Saved]:
    """The points that have the installed torch, and other packages than the installed ones."""
    here, present = saved_points.installed_point(environment), present_packages(environment)
    twins = (saved for saved in saved_points.saved_points(environment) if here and saved.is_twin_of(here))
    return [saved for saved in twins if differences(environment, saved, present) and not saved_points.was_left(saved)]
