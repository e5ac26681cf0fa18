"""A lease, from its grant to its end."""
