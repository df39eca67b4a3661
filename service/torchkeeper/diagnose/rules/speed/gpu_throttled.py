"""Under load the card slows itself down, or has a narrow PCIe link."""

from torchkeeper.diagnose.offers.manual import manual
from torchkeeper.diagnose.rules.rule import PASS, UNKNOWN, Judgement, Rule
from torchkeeper.diagnose.rules.symptoms import SLOWNESS
from torchkeeper.knowledge import fact_queries
from torchkeeper.model import Facts, Finding
from torchkeeper.wording import nonempty

_REASONS = {
    "thermal": ("it is too hot", "Clean the dust from the card and the case, and check that the fans turn."),
    "power-brake": ("its power supply asked it to", "Check the card's power cables and the power supply's rating."),
    "hardware": ("of heat or too little power", "Check the card's cooling and its power cables."),
}


def judge(facts: Facts) -> Judgement:
    load = facts.measurement.load if facts.measurement else None
    if load is None:
        return UNKNOWN
    reason = next((reason for reason in _REASONS if reason in load.throttles), None)
    if reason:
        because, step = _REASONS[reason]
        return Finding(
            "warning",
            f"The card slows itself down because {because}",
            "Everything on the card is slower, and more so in long jobs.",
            nonempty(
                f"The driver reported {reason} throttling during the speed test.",
                f"The card was at {load.temperature_c} degrees C." if load.temperature_c else None,
            ),
            (manual("Check the card's cooling and power", step),),
            basis=reason,
            covers=SLOWNESS,
        )
    # Laptops and many desktops wire x8; an x4 slot or external case is often a choice.
    # Intel Arc cards report x1 whatever their link.
    if (
        fact_queries.backend(facts) != "xpu"
        and load.link_width
        and load.max_link_width
        and load.link_width <= 4 < load.max_link_width
    ):
        return Finding(
            "info" if load.link_width == 4 else "warning",
            f"The card is connected by only {load.link_width} of its {load.max_link_width} PCIe lanes",
            "Loading models is slow, and so is any job that does not fit in video memory.",
            (f"Under load the link was x{load.link_width}.",),
            (manual("Check the card's slot", "With the PC off, seat the card firmly in its top slot, with no riser."),),
            basis=f"x{load.link_width}",
        )
    return PASS


RULE = Rule("gpu-throttled", judge)
