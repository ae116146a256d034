"""The audit of a network whose pretraining law is known."""
