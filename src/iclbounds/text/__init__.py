"""A prompt as text and as tokens. It needs no torch."""
