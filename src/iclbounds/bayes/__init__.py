"""The Bayesian predictor under six prompt formats, and Theorems 4.3 and 4.7."""
