"""The screens that change no install, in a real browser against the real service."""

import psutil

from tests.support import busy_history, wheels
from tests.support.running import wait_until, write_settings
from torchkeeper import api
from torchkeeper.api import watch_list
from torchkeeper.protocol import client, transport, window
from torchkeeper.store import settings, watchlist
from torchkeeper.system import autostart, paths

SCRIPT = "<img src=x onerror=alert(1)>\"'{{7*7}}"


def test_a_first_run_offers_what_was_found_and_adds_a_folder(make_venv, wheel_folder, home, service, tab):
    first, second, third = (make_venv(f"{name}/venv", wheels.torch(wheel_folder)) for name in ("one", "two", "three"))
    service.start()
    tab.open().sees("No install was found yet")
    tab.inspect("home-empty")
    watch_list.note_found([first.environment, second.environment])
    tab.sees("Found on this computer")
    tab.inspect("home-found")
    tab.click("Ignore two", "Watch one")
    tab.sees("All is well")

    tab.click("Add a folder")
    tab.page.get_by_label("Paste the path").fill(str(home / "nowhere"))
    tab.click("Watch this folder")
    tab.sees("nowhere")
    (home / "apps").symlink_to(third.prefix.parent.parent)
    tab.page.reload()
    tab.click("apps")
    tab.inspect("add")
    tab.click("three", "Watch this folder")
    tab.sees("Now watching three")
    assert sorted(each.name for each in watchlist.load().watched.values()) == ["one", "three"]


def test_every_tab_of_an_install_that_was_never_checked(cpu_venv, service, tab):
    watch_list.set_paused(True)
    watch_list.watch([cpu_venv.environment])
    service.start()
    tab.open().sees("Automatic checks are paused", "Not checked yet")
    for name, text in {
        "Details": "Not checked yet",
        "Timeline": "Nothing yet",
        "Speed": "Not measured yet",
        "Nodes": "after the first check",
        "Update and tune": "cannot tell which flags",
    }.items():
        tab.click(name)
        tab.sees(text)
        tab.inspect(f"empty-{name.split()[0].lower()}")
    assert "installed with git" not in tab.text  # only a check can tell
    tab.click("Check now")
    tab.sees("The check is finished", "All is well")


def test_an_install_whose_drive_is_gone_is_not_said_to_be_well(healthy_app, service, tab):
    healthy_app.folder.rename(healthy_app.folder.with_name("elsewhere"))
    service.start()
    tab.open().sees("its drive is not connected")
    for name in ("Details", "Timeline", "Speed", "Nodes", "Update and tune", "Check now"):
        tab.click(name)
        tab.sees("It cannot be checked")
    tab.click("Turn the guard on")
    tab.sees("Not changed")
    tab.click("Explain an error", "Copy a bug report")
    assert "all is well" not in tab.page.get_by_label("Paste this").input_value()


def test_jobs_are_charted_with_the_updates_and_new_ones_arrive_without_losing_the_place(healthy_app, service, tab):
    environment = healthy_app.venv.environment
    busy_history.fill(environment, checks=12, jobs=400)
    service.start()
    tab.open().click("Details", "Speed")
    flux = tab.page.locator("figure", has_text="Flux (")
    assert 20 < flux.locator("circle").count() <= 40
    assert "package-0 changed" in flux.locator(".mark").first.text_content()
    tab.unfold("The latest jobs")
    tab.inspect("speed")
    busy_history.fill(environment, checks=12, jobs=404)
    tab.sees("100 jobs, Flux")
    assert "Ended" in tab.text and tab.page.locator(":focus").inner_text() == "The latest jobs"
    tab.click("Timeline")
    tab.sees("1 job failed at KSampler", "and 4 more changes")
    tab.inspect("timeline-long")


def test_a_node_named_like_a_script_stays_text(healthy_app, service, tab):
    healthy_app.node(SCRIPT, "import absent")
    api.check(healthy_app)
    service.start()
    tab.open().sees(SCRIPT)
    for page in ("Details", "Timeline", "Nodes"):
        tab.click(page)
        tab.sees(SCRIPT)
        assert not tab.page.locator("main img").count()
    tab.click(SCRIPT)
    tab.sees("Switched off")
    assert [node.state for node in api.nodes(healthy_app) if node.name == SCRIPT] == ["off"]


def test_a_pasted_or_dropped_log_is_explained_with_the_buttons_of_its_install(healthy_app, service, tab):
    watch_list.set_paused(True)
    healthy_app.uninstall("av")
    with healthy_app.open() as app:
        log = app.communicate()[1] + "hf_token=hf_abcdefghijklmnopqrstuvwx"
    service.start()
    tab.open().click("Explain an error")
    tab.inspect("explain")
    tab.click(tab.exactly("Explain"))
    tab.sees("The text is empty")
    tab.page.get_by_label("Paste all").fill(log)
    tab.click(tab.exactly("Explain"))
    tab.sees("No module named 'av'", "The check is finished")
    tab.inspect("answer")
    assert "hf_abcdef" not in tab.text
    tab.page.reload()
    assert len(service.checks(healthy_app.venv)) == 2
    tab.click("Fix…", tab.exactly("Fix"))
    tab.sees("Fixed")

    tab.click("Explain an error")
    as_notepad_saves = list("RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB\r\n".encode("utf-16"))
    dropped = tab.page.evaluate_handle(
        "raw => { const all = new DataTransfer(); all.items.add(new File([new Uint8Array(raw)], 'a')); return all }",
        as_notepad_saves,
    )
    tab.page.dispatch_event("h1", "drop", {"dataTransfer": dropped})
    tab.sees("What the text shows", "memory")
    tab.click("Explain another")
    tab.page.get_by_label("choose a file").set_input_files(
        {"name": "huge.log", "mimeType": "text/plain", "buffer": b"x" * 3_000_000}
    )
    tab.sees("over the limit of 2 MB")
    assert not [path for path in paths.subfolder("scratch").iterdir() if path.is_file()]


def test_a_bug_report_is_copied_without_the_users_name(healthy_app, service, tab):
    service.start()
    tab.open().click("Explain an error", "Copy a bug report")
    tab.inspect("bug-report")
    tab.control("Copy").click()
    tab.sees("Copied")
    copied = tab.page.evaluate("navigator.clipboard.readText()")
    assert copied.startswith("## torchkeeper: all is well") and "José" not in copied
    assert api.explain(copied)[0].torch.version == "2.13.0+cpu"


def test_settings_pause_and_start_at_login(service, tab, monkeypatch):
    monkeypatch.setenv("PATH", "")  # so that no systemctl of this machine is told
    write_settings(torch_index="https://me:hunter2@mirror.invalid/whl")
    service.start()
    tab.open().click("Settings")
    tab.unfold("Rarely needed")
    tab.inspect("settings")
    assert "hunter2" not in tab.page.content()
    tab.page.get_by_label("Save a restore point after").uncheck()
    tab.page.get_by_label("The most disk space").fill(".5")
    write_settings(torch_index="https://me:hunter2@mirror.invalid/whl", recheck_days=3)
    tab.page.wait_for_selector("[name=was-recheck_days][value='3']", state="attached")
    tab.click("Save")
    tab.sees("The settings are saved")
    saved = settings.load()[0]
    assert (saved.restore_points, saved.restore_limit_gb, saved.recheck_days) == (False, 0.5, 3)
    assert "hunter2" in saved.torch_index
    tab.click("Pause", "Start at login")
    assert client.view().paused and autostart.is_enabled()
    tab.click("Resume", "Do not start at login")
    assert not (client.view().paused or autostart.is_enabled())


def test_a_service_that_stops_or_hangs_is_started_from_the_page(service, tab, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    service.start()
    tab.open().click("Explain an error")
    tab.page.get_by_label("Paste all").fill("half typed")
    service.kill()
    tab.sees("torchkeeper is not running")
    tab.inspect("stopped")
    service.start()
    tab.sees("Paste all")
    assert tab.page.get_by_label("Paste all").input_value() == "half typed"
    client.stop()
    tab.click("Start it")
    tab.sees("Paste all")

    stuck = psutil.Process(transport.request("ping")["pid"])
    stuck.suspend()
    tab.sees("slow to answer")
    tab.click("Start it again")
    tab.sees("Paste all")
    assert transport.request("ping")["pid"] != stuck.pid
    window.close()
    tab.sees("This window has closed")
    client.stop()
    wait_until(lambda: not list(paths.home().glob("*.sock")), "the reader to end with the service")
