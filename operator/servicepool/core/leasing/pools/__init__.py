"""A pool's spec and status, and how many spares it keeps."""
