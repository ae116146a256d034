"""The families of tasks: tables and lines, with their instructions."""
