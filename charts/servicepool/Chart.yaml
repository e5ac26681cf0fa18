apiVersion: v2
name: servicepool
description: Keeps stateful service instances warm and leases them out
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0" # for ValidatingAdmissionPolicy and the preStop sleep
annotations:
  licenses: Apache-2.0
