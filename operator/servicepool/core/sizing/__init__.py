"""How many spare instances a pool keeps, from its wait objective and the demand that it has seen."""

from servicepool.core.sizing.plan import Plan
from servicepool.core.sizing.sizer import Sizer

__all__ = ["Plan", "Sizer"]
