"""`python -m frit` is the `frit` command."""

import _frit_programs

if __name__ == "__main__":
    _frit_programs.frit()
