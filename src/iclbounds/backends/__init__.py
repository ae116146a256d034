"""Each kind of model behind one private interface, which answers requests."""
