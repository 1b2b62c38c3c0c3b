# Merge into Argo CD's own argocd-cm. A wildcard over a group's kinds works only under `resource.customizations`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  namespace: argocd
data:
  resource.customizations: |
    countersign.dev/*:
      health.lua: |
        local waitsForAPerson = {AwaitingApproval = true, CapabilitiesNotApproved = true, AwaitingConsent = true}

        if obj.kind == "AuditRecord" then
          return {status = "Healthy"}
        end

        local conditions = {}
        if obj.status ~= nil and obj.status.observedGeneration == obj.metadata.generation then
          for _, condition in ipairs(obj.status.conditions or {}) do
            conditions[condition.type] = condition
          end
        end

        local ready, stalled = conditions.Ready, conditions.Stalled
        if ready == nil then
          return {status = "Progressing", message = "Waiting for the operator"}
        elseif ready.status == "True" then
          return {status = "Healthy", message = ready.message}
        elseif stalled ~= nil and stalled.status == "True" then
          return {status = "Degraded", message = ready.message}
        elseif waitsForAPerson[ready.reason] then
          return {status = "Suspended", message = ready.message}
        end
        return {status = "Progressing", message = ready.message}
