"""A real Linux desktop on a private display and bus: Openbox, Xfce's panel and its notification server."""

import glob
import os
import subprocess
import sys
import time
from pathlib import Path

from tests.desktop.accessibility import Accessibility
from tests.desktop.screen import MenuUser, Screen, Widget, eventually, missing

ICON = Widget("icon", "", 16, 16)

# No service folders: nothing starts by itself, so a test decides which parts of a desktop exist.
BUS_SETTINGS = """<busconfig><type>session</type><listen>unix:tmpdir=/tmp</listen><policy context="default">
<allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>"""

PANEL_SETTINGS = """<channel name="xfce4-panel" version="1.0">
<property name="configver" type="int" value="2"/>
<property name="panels" type="array"><value type="int" value="1"/><property name="panel-1" type="empty">
  <property name="position" type="string" value="p=6;x=0;y=0"/><property name="length" type="uint" value="100"/>
  <property name="position-locked" type="bool" value="true"/><property name="size" type="uint" value="32"/>
  <property name="plugin-ids" type="array"><value type="int" value="1"/></property>
</property></property>
<property name="plugins" type="empty"><property name="plugin-1" type="string" value="systray"/></property>
</channel>"""


def helper(name):
    """Programs that distributions keep off the PATH."""
    found = [path for folder in ("/usr/libexec", "/usr/lib*", "/usr/lib/*") for path in glob.glob(f"{folder}/{name}")]
    return found[0] if found else Path(name).name


SETTINGS_SERVER = helper("xfce4/xfconf/xfconfd")
NOTIFICATION_SERVER = helper("xfce4/notifyd/xfce4-notifyd")
ACCESSIBILITY_REGISTRY = helper("at-spi2-registryd")
LACKING = missing("Xvfb", "xdotool", "dbus-daemon", "dbus-send", "openbox", "xfce4-panel") + missing(
    SETTINGS_SERVER, NOTIFICATION_SERVER, ACCESSIBILITY_REGISTRY
)


class Xfce(Screen, MenuUser):
    def __init__(self, folder, size="1100x700"):
        super().__init__(folder, size)
        self._accessibility = None

    def log_in(self):
        settings = self.folder / "home/.config/xfce4/xfconf/xfce-perchannel-xml/xfce4-panel.xml"
        settings.parent.mkdir(parents=True)
        settings.write_text(PANEL_SETTINGS)
        (self.folder / "bus.conf").write_text(BUS_SETTINGS)
        address = self.start_and_read_line("dbus-daemon", f"--config-file={self.folder}/bus.conf", "--print-address")
        self.variables |= {"DBUS_SESSION_BUS_ADDRESS": address, "AT_SPI_BUS_ADDRESS": address, "GTK_USE_PORTAL": "0"}
        self.start("openbox")
        self.start_service("org.xfce.Xfconf", SETTINGS_SERVER)
        self.start_service("org.a11y.atspi.Registry", ACCESSIBILITY_REGISTRY)
        self._accessibility = Accessibility(address)

    def close(self):
        if self._accessibility:
            self._accessibility.close()
        super().close()

    def start_service(self, name, *command):
        ask = ["dbus-send", "--print-reply", "--dest=org.freedesktop.DBus", "/", "org.freedesktop.DBus.GetNameOwner"]

        def is_on_the_bus():
            return subprocess.run([*ask, f"string:{name}"], env=self.variables, capture_output=True).returncode == 0

        eventually(lambda: not is_on_the_bus(), lambda: f"the previous {name} to leave")
        process = self.start(*command)
        eventually(is_on_the_bus, lambda: name)
        return process

    def start_panel(self):
        options = ("--disable-wm-check", "--sm-client-disable")
        return self.start_service("org.kde.StatusNotifierWatcher", "xfce4-panel", *options)

    def start_notifications(self):
        return self.start_service("org.freedesktop.Notifications", NOTIFICATION_SERVER)

    def start_tray(self, python=sys.executable):
        """With the test's variables as they are now, which a service that the tray starts will inherit."""
        variables = {**self.variables, **os.environ}
        variables |= {name: value for name, value in self.variables.items() if name not in ("HOME", "PATH")}
        variables.pop("WAYLAND_DISPLAY", None)
        return self.start(python, "-m", "torchkeeper_tray", variables=variables)

    def texts(self):
        return "\n".join(widget.text for widget in self._accessibility.widgets("xfce4-notifyd") if widget.text)

    def wait_for_text(self, text):
        eventually(lambda: text in self.texts(), lambda: f"{text!r} in {self.texts()!r}")
        return self.texts()

    def wait_until_gone(self, text):
        eventually(lambda: text not in self.texts(), lambda: f"{text!r} to go")

    def press(self, label):
        """Clicks a button once it has stopped moving: notifications shift as others come and go."""

        def find():
            buttons = [each for each in self._accessibility.widgets("xfce4-notifyd") if each.role == "push button"]
            return next((each for each in buttons if each.text == label), None)

        def under_pointer():
            if button := find():
                self.point_at(button)
            return button and button == find()

        eventually(under_pointer, lambda: f"the button {label!r} in {self.texts()!r}")
        self.xdotool("click", 1)

    def open_menu(self):
        self.close_menu()
        self.click(ICON, button=3)
        for _ in range(10):
            time.sleep(0.2)
            self.xdotool("key", "Down")  # it highlights a row, which is how its menu can be found
            if rows := self.read_menu():
                return rows
        return []

    def close_menu(self):
        self.click(Widget("empty panel", "", 1090, 16))

    def read_menu(self):
        return self._accessibility.highlighted_menu()
