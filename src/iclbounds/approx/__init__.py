"""Bernstein polynomials, and the Remez, Chebyshev and Markov factors."""
