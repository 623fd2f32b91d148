"""Batch runs: stored sessions, rebuilt from their originals by the workers.

A command feeds a run's sessions to the batch queue in lots, a few at a time. All that is needed to go on
is in Redis, so the command and any worker may die at any point.
"""

from compactd_workers.batch.job import batch_functions

__all__ = ["batch_functions"]
