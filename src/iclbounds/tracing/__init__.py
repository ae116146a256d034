"""Follows a torch function of t, operation by operation, in Taylor models."""
