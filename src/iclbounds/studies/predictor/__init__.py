"""A model beside the exact Bayesian predictor."""
