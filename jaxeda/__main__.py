"""`python -m jaxeda`, the same as the `jaxeda` command."""

import sys

from jaxeda.cli import command

if __name__ == "__main__":
    sys.exit(command())
