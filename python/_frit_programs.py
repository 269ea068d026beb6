"""The commands of an installed package. They hand over to the native programs, and spare the time of `import frit`."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def hand_over(name: str) -> NoReturn:
    here = Path(__file__).parent
    # A wheel has the programs inside the package, and a build folder beside python/.
    program = next(filter(Path.exists, [here / "frit/bin" / name, here.parent / "bin" / name]), None)
    if program is None:
        sys.exit(f"{name}: the native program is missing from {here / 'frit'}: install the package again")
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, [name, *sys.argv[1:]])


def frit() -> NoReturn:
    hand_over("frit")


def nu_plugin_frit() -> NoReturn:
    hand_over("nu_plugin_frit")
