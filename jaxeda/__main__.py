"""`python -m jaxeda`, the same as the `jaxeda` command."""

import sys

from jaxeda.cli import main

if __name__ == "__main__":
    sys.exit(main())
