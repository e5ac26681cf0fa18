# The runner with a stock storage plugin, and an S3 server for it to talk to.
FROM snakemake-runner:1
USER 0
RUN pip install --no-cache-dir snakemake-storage-plugin-s3 "moto[s3]" flask flask-cors
USER 65532:65532
