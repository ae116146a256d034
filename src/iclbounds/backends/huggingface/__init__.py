"""Models that run in this process. No other package imports torch."""
