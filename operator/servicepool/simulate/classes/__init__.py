"""Runs a mix of QoS classes on the operator's own broker."""
