"""``python -m xpcluster demo``."""

import sys

from ._cli.demo import demo

if __name__ == "__main__":
    if sys.argv[1:] != ["demo"]:
        sys.exit("usage: python -m xpcluster demo")
    demo()
