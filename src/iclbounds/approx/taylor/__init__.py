"""Polynomials in one variable with bounded remainders, on NumPy arrays or torch tensors."""
