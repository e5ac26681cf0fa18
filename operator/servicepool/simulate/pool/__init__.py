"""Runs the sizer, and the usual rules beside it, on a trace of requests."""
