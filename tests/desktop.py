"""A virtual X display of the test's own, with a terminal that keeps the keys that it gets."""

import contextlib
import os
import subprocess
import time


def until(condition, limit_s=120):
    deadline = time.monotonic() + limit_s
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextlib.contextmanager
def running(command, **settings):
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **settings) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def display():
    """Its name."""
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "200x100x8", "-nolisten", "tcp"]
    with running([*command, "-noreset"], stdout=subprocess.PIPE, text=True) as server:
        yield f":{int(server.stdout.readline())}"


class Terminal:
    """It lies under the pointer, so with no window manager it has the focus."""

    def __init__(self, name, path):
        from Xlib.display import Display

        self.display, self._name, self._path = Display(name), name, path
        self._stack = contextlib.ExitStack()

    def __enter__(self):
        script = ["sh", "-c", 'stty raw -echo; exec cat > "$0"', self._path]
        environment = os.environ | {"DISPLAY": self._name, "LC_ALL": "C.UTF-8"}
        self._stack.callback(self.display.close)
        self._stack.enter_context(running(["xterm", "-e", *script], env=environment))
        until(lambda: self._path.exists() and self.display.screen().root.query_pointer().child)
        return self

    def __exit__(self, *_):
        from Xlib import X

        self.display.xtest_fake_input(X.MotionNotify, True, x=1)  # a stopped listener ends at this
        self.display.sync()
        self._stack.close()

    def key(self, name, *, down):
        from Xlib import XK, X

        code = self.display.keysym_to_keycode(XK.string_to_keysym(name))
        self.display.xtest_fake_input(X.KeyPress if down else X.KeyRelease, code)
        self.display.sync()

    def tap(self, name):
        self.key(name, down=True)
        self.key(name, down=False)

    def text(self):
        """What stands so far, after Backspace has had its effect. Enter is a line break."""
        text = ""
        for character in self._path.read_bytes().decode(errors="ignore").replace("\r", "\n"):
            text = text[:-1] if character in "\b\x7f" else text + character
        return text

    def all_text(self):
        """Once every key that was pressed before has arrived."""
        self.tap("grave")
        until(lambda: self.text().endswith("`"))
        return self.text().replace("`", "")
