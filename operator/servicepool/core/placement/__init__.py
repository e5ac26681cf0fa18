"""Which nodes a pod may go to, which group of them is best, and how long work takes there."""
