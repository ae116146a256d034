"""The predictor on many drawn prompts."""
