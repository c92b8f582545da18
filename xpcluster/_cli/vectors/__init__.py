"""Vectors as they are stored.

`arrays` reads NumPy and safetensors files, `columns` a list column of Parquet or Arrow, and `source` is what
the two share: the choice of features, the ids, and the outputs.
"""
