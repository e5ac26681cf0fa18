"""Which nodes a pod may go to."""
