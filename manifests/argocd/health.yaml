# A merge patch for Argo CD's ConfigMap argocd-cm. It judges an object as Flux and Helm do.
data:
  resource.customizations: |
    servicepool.io/*:
      health.lua: |
        if obj.kind == "ServicePoolRecord" then
          return {status = "Healthy", message = "A record has no status."}
        end
        if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
          return {status = "Progressing", message = "The operator has not seen this spec yet."}
        end
        local found = {}
        for _, condition in ipairs(obj.status.conditions) do
          found[condition.type] = condition
        end
        if found.Stalled then
          return {status = "Degraded", message = found.Stalled.message}
        end
        if found.Reconciling then
          return {status = "Progressing", message = found.Reconciling.message}
        end
        return {status = found.Ready.status == "True" and "Healthy" or "Progressing", message = found.Ready.message}
