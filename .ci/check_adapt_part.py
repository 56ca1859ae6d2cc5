"""Runs the reference's check of personalisation on the situations that most easily go wrong.

check_adapt_part.py REFERENCE_FOLDER --rondo build/bin/rondo
"""

import importlib
import sys

SITUATIONS = ("all but 2", "1 each", "10% wrong")


def main() -> int:
    sys.dont_write_bytecode = True
    sys.path.insert(0, sys.argv.pop(1))
    check = vars(importlib.import_module("check_adapt"))
    every = check["situations"]
    check["situations"] = lambda classes: {name: every(classes)[name] for name in SITUATIONS}
    return int(check["main"]())


if __name__ == "__main__":
    sys.exit(main())
