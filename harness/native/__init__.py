"""A cluster of real kubelets on a Linux machine that has no Docker engine."""
