ARG BASE=python:3.11-slim
FROM ${BASE}
ENV PYTHONPATH=/app
COPY sandbox.py /app/
RUN python -c "import sandbox" && install -d -o 65532 -g 65532 /workspace
WORKDIR /workspace
USER 65532:65532
EXPOSE 8080 8081
CMD ["python", "-m", "sandbox"]
