"""Scenes and pictures as a source. GDAL reads them by windows: for a sample, and then to classify."""

from .source import RasterSource

__all__ = ["RasterSource"]
