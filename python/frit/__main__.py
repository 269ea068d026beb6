"""The `frit` command of an installed package: it hands over to the native program."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    package = Path(__file__).parent
    # A build folder has it two levels up.
    program = next(filter(Path.exists, [package / "bin/frit", package.parents[1] / "bin/frit"]), None)
    if program is None:
        sys.exit(f"frit: the native program is missing from {package}: install the package again")
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, ["frit", *sys.argv[1:]])


if __name__ == "__main__":
    main()
