"""Which site a lease or a spare goes to, and which places to keep away from."""
