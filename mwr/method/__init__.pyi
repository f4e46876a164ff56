from .units import Rank as Rank
from .walk import Step as Step
