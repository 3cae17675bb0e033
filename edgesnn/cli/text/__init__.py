"""Each command's summary, in words. `--json` prints the same summary as it is."""

from edgesnn.cli.text.boards import board_described, recorded
from edgesnn.cli.text.layout import show, warn
from edgesnn.cli.text.streaming import adapted, benched, calibrated, demonstrated, evaluated
from edgesnn.cli.text.training import checked, recipes, reproduced, trained
