"""Bounds and intervals from samples."""
