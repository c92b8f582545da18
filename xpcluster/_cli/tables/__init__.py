"""Tables as people save them.

`grids` turns a file into cells, `layout` finds the table among them, `numbers` reads its columns, `source`
chooses the features, and `writing` writes it all again with the clusters beside it.
"""

from .source import TableSource

__all__ = ["TableSource"]
