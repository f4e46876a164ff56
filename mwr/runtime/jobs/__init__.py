"""`predict`: many inputs to rows of results, on one machine or on a Ray cluster."""

from mwr.runtime.jobs.job import Summary, predict

__all__ = ["Summary", "predict"]
