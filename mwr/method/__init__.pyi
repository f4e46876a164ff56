from .walk import Step as Step
