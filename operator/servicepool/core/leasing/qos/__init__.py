"""How classes and tenants divide the cluster."""
