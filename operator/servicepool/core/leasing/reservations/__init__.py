"""Instances that are booked for a future time."""
