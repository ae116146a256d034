"""Losses along a prompt path, and Theorem 2.3."""
