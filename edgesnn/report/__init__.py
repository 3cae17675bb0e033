"""One self-contained HTML page about an `eval` or an `adapt`. It needs nothing but NumPy."""

from edgesnn.report.page import write_report
from edgesnn.report.recorder import Findings, Recorder
