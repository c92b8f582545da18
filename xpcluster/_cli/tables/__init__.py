"""Tables as people save them.

`grids` turns a file into cells, `layout` finds the table among them, and `table` reads its columns.
`source` takes all but `keys` and `totals` as data, and `writing` puts the clusters beside the cells.
"""

from .source import TableSource

__all__ = ["TableSource"]
