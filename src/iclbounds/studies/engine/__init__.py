"""Runs jobs on a scorer, in batches and with a checkpoint. It knows no measurement by name."""
