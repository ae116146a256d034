"""The posterior and the prediction on one prompt, in each of the six formats."""
