"""How many demonstrations the predictor needs, from both sides."""
