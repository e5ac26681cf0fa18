ARG BASE=python:3.11-slim

# The dependencies are listed apart from the source, so that a change to the source reuses their layer.
FROM ${BASE} AS requirements
WORKDIR /src
RUN python -m venv /opt/build && /opt/build/bin/pip install --no-cache-dir hatchling
COPY pyproject.toml ./
RUN python -c "import tomllib; project = tomllib.load(open('pyproject.toml', 'rb'))['project']; \
print(*project['dependencies'], *project['optional-dependencies']['operator'], sep='\n')" >requirements.txt

FROM requirements AS wheel
COPY LICENSE ./
COPY operator operator
RUN touch README.md && /opt/build/bin/hatchling build --target wheel

FROM ${BASE}
ENV PATH=/opt/servicepool/bin:${PATH} PYTHONUNBUFFERED=1
COPY --from=requirements /src/requirements.txt /tmp/
# The official image ships its standard library without bytecode, and a non-root user cannot add it.
RUN python -m compileall -q "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && python -m venv /opt/servicepool \
    && pip install --no-cache-dir --requirement /tmp/requirements.txt
COPY --from=wheel /src/dist /tmp/dist
RUN pip install --no-cache-dir --no-index --no-deps /tmp/dist/*.whl
USER 65532:65532
ENTRYPOINT ["servicepool"]
