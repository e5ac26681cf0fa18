ARG BASE=python:3.11-slim
FROM ${BASE}
WORKDIR /app
COPY calculator.py soap.py calculator.wsdl ./
# Importing them leaves bytecode for them and for all that they import.
RUN python -c "import calculator, soap"
USER 65532:65532
EXPOSE 8080
CMD ["python", "-S", "-m", "calculator"]
