"""Networks from and to other frameworks, as NIR graphs. Needs the `nir` extra, and no PyTorch."""

from edgesnn.export.nir.importing import Imported, ImportOptions, import_nir
from edgesnn.export.nir.writing import Written, export_nir
