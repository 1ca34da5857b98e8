"""A countdown that leaves the kernel free."""

import threading
import time

import ipywidgets as widgets
from IPython.display import display

from gptcourse.errors import CourseError


def as_time(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))


def reading(used: float, allowed: float) -> str:
    if used > allowed:
        return f"{as_time(used)} used, which is {as_time(used - allowed)} over"
    return f"{as_time(used)} used, {as_time(allowed - used)} left"


class Clock:
    """A button that starts and stops it, a bar and a reading. Only a running clock has a thread."""

    def __init__(self, minutes: float) -> None:
        if not minutes > 0:
            raise CourseError(f"The clock needs more than 0 minutes, not {minutes}.")
        self.allowed = 60 * minutes
        self.button = widgets.ToggleButton(description="Start")
        self.bar = widgets.FloatProgress(max=self.allowed)
        self.label = widgets.Label(reading(0, self.allowed))
        self.button.observe(self.toggle, "value")

    def toggle(self, _: object) -> None:
        if self.button.value:
            self.started, self.stopped = time.monotonic(), threading.Event()
            self.ticker = threading.Thread(target=self.tick, daemon=True)
            self.ticker.start()
        else:
            self.stopped.set()
            self.ticker.join()
        self.button.description = "Stop" if self.button.value else "Start again"
        self.draw()

    def tick(self) -> None:
        while not self.stopped.wait(0.25):
            self.draw()

    def draw(self) -> None:
        used = int(time.monotonic() - self.started)
        self.bar.value, self.bar.bar_style = used, "warning" if used > self.allowed else ""
        self.label.value = reading(used, self.allowed)


def show_clock(minutes: float) -> None:
    """Shows a clock that counts down from `minutes`, once you press Start."""
    clock = Clock(minutes)
    display(widgets.HBox([clock.button, clock.bar, clock.label]))
