"""Answers requests on a model: once each, in batches, on workers and through a store."""
