"""A model to a verified bundle. Needs the `export` extra, and PyTorch only for a checkpoint."""

from edgesnn.export.exporting import Exported, export
