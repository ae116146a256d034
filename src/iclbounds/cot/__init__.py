"""Chain of thought: the error recursion of Theorem 3.1, and rollouts."""
