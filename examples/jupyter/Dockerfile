ARG BASE=python:3.11-slim
FROM ${BASE}
ENV PATH=/opt/jupyter/bin:${PATH} HOME=/tmp
RUN python -m compileall -q "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && python -m venv /opt/jupyter \
    && pip install --no-cache-dir "jupyter-server>=2.14,<3" "ipykernel>=6.29"
COPY server.py /app/
WORKDIR /tmp
USER 65532:65532
EXPOSE 8888
CMD ["python", "/app/server.py"]
