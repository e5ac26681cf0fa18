ARG BASE=python:3.11-slim
FROM ${BASE}
ENV PATH=/opt/risk/bin:${PATH} HOME=/tmp PYTHONUNBUFFERED=1 OPENBLAS_NUM_THREADS=1
# Plain TCP: pods on one machine look to MPI as if they could share memory, and they cannot.
ENV MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp MPIR_CVAR_NOLOCAL=1
RUN python -m compileall -q "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && python -m venv /opt/risk \
    && pip install --no-cache-dir --only-binary :all: "mpi4py>=4.1,<5" "mpich>=5,<6" "numpy>=2,<3"
COPY market.py member.py pricing.py service.py /app/
WORKDIR /tmp
USER 65532:65532
EXPOSE 8080
CMD ["python", "/app/member.py"]
