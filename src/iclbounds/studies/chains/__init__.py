"""Guarantees on chains of thought."""
