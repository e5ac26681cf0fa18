"""Replays a log of batch jobs through the calendar, and through the usual policies for comparison."""
