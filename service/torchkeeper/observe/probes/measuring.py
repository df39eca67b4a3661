"""One run of the probe, with the card watched for throttling and for other programs."""

import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypedDict

from torchkeeper.diagnose.speed.statistics import is_noisy, was_host_busy
from torchkeeper.model import Arm, Gpu, Measurement, Probe
from torchkeeper.observe.hardware.monitor import Observer
from torchkeeper.observe.probes.runner import Request, run_probe
from torchkeeper.observe.probes.transcript import Transcript
from torchkeeper.system import processes

if TYPE_CHECKING:
    from typing_extensions import Unpack


BUSY_HOST = "other programs kept the processor busy"


class _RequestChanges(TypedDict, total=False):
    """The fields of a Request that differ between the runs of one check."""

    use_card: bool
    benchmark: bool
    numpy: bool
    attention_backends: bool
    companions: tuple[str, ...]
    arm: Arm
    own_miopen_files: bool
    head_start: bool


def _skipped(transcript: Transcript) -> dict[str, str]:
    too_large = (step.partition(":")[2] for step in transcript.short_of_memory if step.startswith("kernel:"))
    unsupported = {name: f"this torch cannot run it ({error})" for name, error in transcript.unsupported.items()}
    return dict.fromkeys(too_large, "it did not fit in memory") | unsupported


@dataclass(frozen=True)
class Bench:
    """A request for the probe, and the card it will run on."""

    request: Request
    observer: Observer
    card: Gpu | None

    def changed(self, **fields: "Unpack[_RequestChanges]") -> "Bench":
        return replace(self, request=replace(self.request, **fields))

    def with_head_start(self) -> "Bench":
        """The same run with CUDA's libraries loaded side by side. Only for a setup that has run before."""
        return self.changed(head_start=self.request.benchmark and self.request.backend == "cuda" and bool(self.card))

    def timing_only(self) -> "Bench":
        return self.with_head_start().changed(numpy=False, attention_backends=False, companions=())

    def run(self) -> tuple[Probe, Measurement | None]:
        """Runs the probe. Noise often lasts only a moment, so an uneven timing gets one more try."""
        probe, measurement = self._run_once()
        if measurement is None or measurement.inconclusive or not is_noisy(measurement):
            return probe, measurement
        # After a wrong result, a second run might hide a fault that comes and goes.
        if not any(kernel.wrong for kernel in measurement.kernels.values()):
            _, again = self.timing_only()._run_once()
            if again and not again.inconclusive and not is_noisy(again) and again.key == measurement.key:
                return probe, again
        return probe, replace(measurement, inconclusive="the timings were too uneven")

    def run_on_quiet_host(self) -> tuple[Probe, Measurement | None]:
        """A timing that may be held against something. If the host is busy in two tries, it is inconclusive."""
        for _ in range(2):
            probe, measurement = self.timing_only().run()
            if measurement is None or not was_host_busy(measurement):
                return probe, measurement
            if measurement.inconclusive or any(kernel.wrong for kernel in measurement.kernels.values()):
                break
        assert measurement
        return probe, replace(measurement, inconclusive=BUSY_HOST)

    def _used_card(self, probe: Probe) -> Gpu:
        assert self.card and probe.device
        uuid = probe.device.uuid
        return next((item for item in self.observer.hardware.gpus if uuid and uuid in (item.uuid or "")), self.card)

    def was_card_shared(self, transcript: Transcript) -> bool:
        probe, began = transcript.probe(), transcript.began
        if not (probe.device and self.card):
            return False
        moments = began["start"], began["device"], began.get("libraries", time.time())
        return self.observer.was_shared(self._used_card(probe), *moments, transcript.data.get("pid"))

    def _run_once(self) -> tuple[Probe, Measurement | None]:
        transcript = run_probe(self.request)
        probe = transcript.probe()
        if "device" in transcript.short_of_memory:
            name = self.card.name if self.card else "the card"
            return probe, Measurement(name, True, "", inconclusive="the card ran out of memory as it was opened")
        if transcript.size is None:
            return probe, None
        device = probe.device.name if probe.device else self.observer.hardware.cpu or "CPU"
        measurement = Measurement(
            device,
            probe.device is not None,
            f"{device}/{transcript.size}{'/battery' if processes.on_battery() else ''}",
            transcript.kernels,
            reserved_bytes=transcript.reserved_bytes,
            skipped=_skipped(transcript),
            stalled_share=transcript.stalled_share,
        )
        reason = None
        if probe.device and self.card:
            began = transcript.began
            first, last = began.get("kernel:matmul-fp16", began["device"]), began.get("libraries", time.time())
            measurement = replace(measurement, load=self.observer.load(self._used_card(probe), first, last))
            if self.was_card_shared(transcript):
                reason = "another program used the card meanwhile"
        finished = "libraries" in probe.passed
        filled_device = any(kernel.bound == "device" for kernel in transcript.kernels.values())
        if reason is None and transcript.short_of_memory and not (finished and filled_device):
            reason = "the card ran out of memory"
        if reason is None and not (finished and transcript.kernels):
            reason = "the speed test did not finish"
        return probe, replace(measurement, inconclusive=reason)
