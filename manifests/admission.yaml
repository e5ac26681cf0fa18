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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: servicepool-claim-holder}
spec:
  policyName: servicepool-claim-holder
  validationActions: [Deny]
