"""Times each feature through each interface, beside its peers: `python -m experiments.benchmark`."""
