"""``python -m xpcluster``, which is the ``xpcluster`` command."""

from ._cli.main import main

if __name__ == "__main__":
    main()
