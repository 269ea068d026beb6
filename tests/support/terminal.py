"""Runs frit on a pseudo-terminal, as a person would."""

import os
import select
import subprocess
import termios

from .program import FOLDER

UP, DOWN, LEFT, HOME, DELETE, BACKSPACE = "\x1b[A", "\x1b[B", "\x1b[D", "\x1b[H", "\x1b[3~", "\x7f"
CTRL_C, CTRL_D, ALT_ENTER = "\x03", "\x04", "\x1b\r"
PATIENCE = 60


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


class Terminal:
    def __init__(self, *arguments, stderr=None, **environment):
        self.master, self.slave = os.openpty()
        termios.tcsetwinsize(self.slave, (24, 80))
        os.set_blocking(self.master, False)
        self.first_modes = self.modes()
        variables = os.environ | {"FRIT_DEVICE": "cpu", "FRIT_THREADS": "1", "TERM": "xterm", "NO_COLOR": ""}
        self.process = subprocess.Popen(
            ["setsid", "--ctty", FOLDER / "frit", *map(str, arguments)],
            env=variables | {name: str(value) for name, value in environment.items()},
            stdin=self.slave,
            stdout=self.slave,
            stderr=stderr or self.slave,
        )
        self.unread = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)

    def modes(self):
        return termios.tcgetattr(self.slave)

    def exchange(self, keys):
        """Reads what there is and writes what fits, so that neither side blocks the other. Gives the keys left."""
        readable, writable, _ = select.select([self.master], [self.master] if keys else [], [], PATIENCE)
        assert readable or writable, self.unread[-2000:]
        if readable:
            self.unread += os.read(self.master, 1 << 16)
        return keys[os.write(self.master, keys) :] if writable else keys

    def type(self, text):
        keys = text.encode()
        while keys:
            keys = self.exchange(keys)

    def until(self, text):
        """What is shown up to the end of `text`."""
        while text.encode() not in self.unread:
            self.exchange(b"")
        before, found, self.unread = self.unread.partition(text.encode())
        return (before + found).decode()

    def enter(self, keys, reply="generated"):
        """Types a line, and gives what is shown up to the prompt that follows `reply`."""
        self.type(keys + "\r")
        return self.until(reply) + self.until("\n> ")

    def status(self):
        return self.process.wait(PATIENCE)
