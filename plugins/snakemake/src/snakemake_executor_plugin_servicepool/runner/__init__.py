"""The server in each instance. It keeps Snakemake imported, and forks for each job."""
