"""How much memory a model needs, buffer by buffer."""

from edgesnn.budget.plan import Buffer, Plan, plan

__all__ = ["Buffer", "Plan", "plan"]
