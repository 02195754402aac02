"""Records, configuration, sites and windows: all that a sensor host needs, with no heavy imports."""
