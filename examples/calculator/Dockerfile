ARG BASE=python:3.11-slim
FROM ${BASE}
WORKDIR /app
COPY calculator.py ./
# Importing it leaves bytecode for it and for all that it imports.
RUN python -c "import calculator"
USER 65532:65532
EXPOSE 8080
CMD ["python", "-S", "-m", "calculator"]
