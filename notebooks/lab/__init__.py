"""Training, tasks and intervals for the notebooks. None of it is part of the library."""
