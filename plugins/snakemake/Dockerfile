ARG BASE=python:3.11-slim
FROM ${BASE}
# A job is a Snakemake command line, so this should be the version that submits it.
ARG SNAKEMAKE_VERSION=9.27.2
ENV PATH=/opt/snakemake/bin:${PATH} HOME=/tmp PYTHONUNBUFFERED=1
RUN python -m compileall -q "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && python -m venv /opt/snakemake \
    && pip install --no-cache-dir "snakemake==${SNAKEMAKE_VERSION}"
COPY pyproject.toml /src/
COPY src /src/src
# The runner needs Snakemake alone, and not the client.
RUN pip install --no-cache-dir --no-deps /src
# Snakemake asks for the name of its user, and a pod may run as one that /etc/passwd lacks.
ENV USER=snakemake
WORKDIR /tmp
USER 65532:65532
EXPOSE 8080
CMD ["python", "-m", "snakemake_executor_plugin_servicepool.runner"]
