"""What could not be checked is said, what is cured is not repeated, and the probe keeps within its limits."""

import json
from dataclasses import replace

import pytest

from tests.support import wheels
from tests.support.running import cli, write_settings
from torchkeeper import api
from torchkeeper.daemon import notices
from torchkeeper.model import Details
from torchkeeper.report import html, terminal
from torchkeeper.system import paths
from torchkeeper.workflows import status

OUT_OF_MEMORY = "raise RuntimeError('CUDA error: out of memory')"


def test_out_of_memory_while_loading_is_an_error_that_advises_no_download(make_venv, wheel_folder):
    (finding,) = api.check(make_venv("a/venv", wheels.torch(wheel_folder, on_import=OUT_OF_MEMORY))).problems
    assert (finding.title, finding.fixes[0].summary) == ("torch runs out of memory while loading", "Free some memory")


def test_out_of_memory_at_opening_the_card_or_in_a_companion_is_not_all_is_well(machine, make_venv, wheel_folder):
    built = wheels.torch(wheel_folder, "2.13.0+cu130", "9.20.0.48"), wheels.cudnn(wheel_folder, "9.20.0.48", 13)
    venv = make_venv(
        "a/venv", *built, wheels.wheel(wheel_folder, "torchaudio", "2.11.0", {"torchaudio.py": OUT_OF_MEMORY})
    )
    cli("watch", venv, expect=0)
    machine.nvidia()
    for _ in range(2):  # a companion that was not tried is not remembered as working
        assert api.check(venv).unchecked == ("Not tried, because memory ran out: torchaudio.",)
    machine.set(knobs={"on_import": f"def _full(*_): {OUT_OF_MEMORY}\ntime.sleep = _full"})
    cli("check", venv, expect=0)
    shown = cli("status", expect=0).out
    assert "not everything was checked" in shown
    assert "ran out of memory as it was opened" in shown


def test_a_rule_that_raised_is_all_is_well_nowhere(cpu_venv):
    api.check(cpu_venv)
    check = status.details(cpu_venv.environment).latest
    result = replace(check.result, failed_rules=("numpy-abi",))
    notice = notices.about_health(cpu_venv.environment, result)
    page = html.render([Details(cpu_venv.environment, replace(check, result=result))])
    for text in (terminal.status([(cpu_venv.environment, result)]), notice.title + notice.body, page):
        assert ("numpy-abi" in text, "all is well" in text, "checked" in text) == (True, False, True)


@pytest.mark.parametrize("damaged", ["changes/*/journal.applied", "restore/*/point.json"])
def test_an_unreadable_backup_is_said_and_hides_nothing(cpu_venv, wheel_folder, damaged):
    cli("watch", cpu_venv, expect=0)
    cli("defaults", cpu_venv, "A=1", "--yes", expect=0)
    next(cpu_venv.prefix.glob(f".torchkeeper/{damaged}")).write_bytes(b"")
    assert "cannot be read" in cli("status", "--json").entry["unchecked"][0]
    cpu_venv.replace(wheels.torch(wheel_folder, on_import="1 / 0"))
    assert cli("check", cpu_venv, "--json", expect=1).rules == ["torch-broken", "backup-unreadable"]


def test_status_does_not_vouch_for_files_that_changed_since(cpu_venv, wheel_folder):
    cli("watch", cpu_venv, expect=0)
    cli("check", cpu_venv, expect=0)
    assert "all is well" in cli("status", expect=0).out
    cpu_venv.replace(wheels.torch(wheel_folder, on_import="1 / 0"))
    assert "have changed since this check" in cli("status").out


def test_a_corrupt_watch_list_is_mended_from_its_copy_or_else_said_until_it_is_filled_again(cpu_venv):
    listed = paths.home() / "environments.json"
    cli("watch", cpu_venv, expect=0)
    for harm in (lambda: listed.write_bytes(b"{"), listed.unlink):
        harm()
        assert cli("status", "--json", expect=0).entry["name"] == "studio"
    listed.write_bytes(b"{")
    listed.with_name("environments.json.copy").unlink()
    for _ in range(2):
        assert "was damaged" in json.loads(cli("status", "--json", expect=1).out)["faults"][0]
    cli("watch", cpu_venv, expect=0)
    cli("status", expect=0)


def test_a_quick_check_dates_an_earlier_finding_and_doubts_it_once_packages_change(make_venv, wheel_folder):
    venv = make_venv("a/venv", wheels.torch(wheel_folder, on_import="import helper"))
    assert api.check(venv).problems
    assert "From an earlier check" in api.check(venv, "quick").notes[0]
    venv.install(wheels.wheel(wheel_folder, "helper", "1.0"))
    for _ in range(2):
        quick = api.check(venv, "quick")
        assert (quick.problems, "torch fails while loading" in quick.unchecked[0]) == ((), True)
    assert api.check(venv).unchecked == ()


def test_a_quick_check_sees_that_a_missing_file_is_back(cpu_venv, tmp_path):
    away = (cpu_venv.site / "torch/nested/module.py").rename(tmp_path / "away")
    assert api.check(cpu_venv, "quick").problems
    away.rename(cpu_venv.site / "torch/nested/module.py")
    quick = api.check(cpu_venv, "quick")
    assert (quick.problems, quick.unchecked) == ((), ())


@pytest.mark.parametrize(
    ("knobs", "seconds", "words"),
    [
        (
            {"on_import": "import warnings\nwhile True: warnings.warn(str(time.time())); time.sleep(0.1)"},
            3,
            "No answer",
        ),
        ({"on_import": "while True: print('x' * 9999)"}, 180, "printing more than 50 MB"),
    ],
)
def test_a_chatty_probe_is_stopped(make_venv, wheel_folder, knobs, seconds, words):
    write_settings(probe_timeout_s=seconds)
    (finding,) = api.check(make_venv("a/venv", wheels.torch(wheel_folder, **knobs))).problems
    assert words in finding.evidence[0]


def test_steps_that_each_end_in_time_are_stopped_at_the_total(make_venv, wheel_folder):
    steps = "import __main__, gc\nprobe = next(o for o in gc.get_objects() if type(o) is __main__.Probe)\n"
    endless = steps + "while True: probe.say(begin='import'); time.sleep(0.05)"
    write_settings(probe_timeout_s=2)
    (finding,) = api.check(make_venv("a/venv", wheels.torch(wheel_folder, on_import=endless))).problems
    assert "after 10.0 s, the limit for all steps together" in finding.evidence[0]


def test_a_flood_of_warnings_is_no_fault(make_venv, wheel_folder):
    flood = "import warnings\nwarnings.simplefilter('always')\nfor n in range(150_000): warnings.warn(f'{n:1000}')"
    assert api.check(make_venv("a/venv", wheels.torch(wheel_folder, on_import=flood))).findings == ()


def test_a_variable_that_cannot_be_read_from_the_launcher_is_named(cpu_venv):
    (cpu_venv.prefix.parent / "run.sh").write_text("export OMP_NUM_THREADS=$1\npython app.py\n")
    launch = api.check(cpu_venv, "quick").launch
    assert (launch.unknown, "OMP_NUM_THREADS" in launch.variables) == (("OMP_NUM_THREADS",), False)


def test_a_chatty_companion_is_not_called_broken(cpu_venv, wheel_folder):
    cpu_venv.install(wheels.wheel(wheel_folder, "triton", "3.0", {"triton.py": "while True: print('x' * 9999)"}))
    result = api.check(cpu_venv)
    assert (result.problems, "printing more than 50 MB" in result.unchecked[0]) == ((), True)
