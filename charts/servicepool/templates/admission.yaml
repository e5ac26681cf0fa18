apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: servicepool-claim-holder}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [servicepool.io]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [serviceclaims]
  validations:
    - expression: "!has(object.spec.holder) || object.spec.holder == request.userInfo.username"
      messageExpression: "'spec.holder must be left out, or be your own user name, ' + request.userInfo.username"
      reason: Forbidden
    - expression: >-
        !has(object.spec.onBehalfOf) || authorizer.group('servicepool.io').resource('serviceclaims')
        .namespace(request.namespace).check('delegate').allowed()
      message: spec.onBehalfOf needs the verb delegate on serviceclaims
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: servicepool-claim-holder}
spec:
  policyName: servicepool-claim-holder
  validationActions: [Deny]
---
# A rule in the CRD would also run on each write of the status, and so slow every grant.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: servicepool-instance-spec}
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [servicepool.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [serviceinstances]
  validations:
    - expression: object.spec == oldObject.spec
      message: an instance cannot be changed; delete it and create it again
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: servicepool-instance-spec}
spec:
  policyName: servicepool-instance-spec
  validationActions: [Deny]
