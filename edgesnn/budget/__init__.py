"""How much memory a model needs, buffer by buffer, and how it is made to fit a board."""

from edgesnn.budget.boards import BOARDS, Board, board_named, ram_budget
from edgesnn.budget.fit import fit_report
from edgesnn.budget.planner import Fitted, fit_to
from edgesnn.runtime.memory.plan import plan
