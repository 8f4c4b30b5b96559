"""Entry point of the `surmise` command that the package installs."""

import sys

from ._native import command_line


def main() -> int:
    return command_line(["surmise", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
