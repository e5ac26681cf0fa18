ARG BASE=python:3.11-slim
FROM ${BASE}
# Dask wants its client, scheduler and workers to be of one version.
ARG DASK_VERSION=2027.1.0
ENV PATH=/opt/dask/bin:${PATH} HOME=/tmp
RUN python -m compileall -q "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && python -m venv /opt/dask \
    && pip install --no-cache-dir "distributed==${DASK_VERSION}"
COPY member.py /app/
WORKDIR /tmp
USER 65532:65532
EXPOSE 8786
CMD ["python", "/app/member.py"]
