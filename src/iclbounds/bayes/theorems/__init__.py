"""Theorems 4.3 and 4.7 and their corollaries."""
