"""Switches nodes or extensions off or on. Their files stay."""

from torchkeeper.errors import Refused
from torchkeeper.model import Facts, Plan, SwitchNodes
from torchkeeper.observe.code.places import places
from torchkeeper.repair.code import file_changes, switching
from torchkeeper.repair.fixes.base import FixKind, Staging
from torchkeeper.repair.prepared import Prepared


class Switching(FixKind[SwitchNodes]):
    is_meant_to_last = False

    def stage(self, action: SwitchNodes, staging: Staging) -> Prepared:
        environment, launch = staging.transaction.environment, staging.facts.launch
        nodes = [place for place in places(environment, launch) if place.part in action.parts]
        if len(nodes) != len(action.parts) or any(place.is_on == action.on for place in nodes):
            raise Refused(f"{environment.name} was changed by something else meanwhile. Nothing was changed.")
        moves = file_changes.stage(staging.transaction, switching.switches(environment, launch, nodes))
        return Prepared(Plan(staging.fix.summary, staging.fix.steps, moves))

    def objection(self, action: SwitchNodes, prepared: Prepared, after: Facts) -> str | None:
        """torch need not load for this."""
        return None


KIND = Switching()
