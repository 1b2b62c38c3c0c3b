"""Another team's admission policy, which refuses some of the operator's writes in one namespace."""

from collections.abc import Iterator
from contextlib import contextmanager

from support.cluster import OPERATOR_NAMESPACE
from support.kube import Kube, KubeError, manifest
from support.waiting import eventually

REFUSAL = "frozen by the platform team"


@contextmanager
def refusing(namespace: str, *resources: str) -> Iterator[None]:
    """Refuses the operator every write to these resources, such as "configmaps" or "blocks/status"."""
    name = f"refuse-{namespace}"
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE", "DELETE"]}
    is_operator = f"request.userInfo.username == 'system:serviceaccount:{OPERATOR_NAMESPACE}:countersign'"
    policy = {
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            # The last is a probe: nothing else says when the API server has loaded the policy.
            "resourceRules": [{**rule, "resources": [resource]} for resource in (*resources, "podtemplates")],
        },
        "validations": [{"expression": f"!({is_operator}) && request.kind.kind != 'PodTemplate'", "message": REFUSAL}],
    }
    template = {"spec": {"containers": [{"name": "probe", "image": "probe"}]}}

    def is_in_force() -> bool:
        try:
            Kube(namespace).request(
                "POST", "PodTemplate", body=manifest("PodTemplate", "probe", template=template), dryRun="All"
            )
        except KubeError as error:
            return REFUSAL in str(error)
        return False

    Kube().create(manifest("ValidatingAdmissionPolicy", name, spec=policy))
    Kube().create(
        manifest("ValidatingAdmissionPolicyBinding", name, spec={"policyName": name, "validationActions": ["Deny"]})
    )
    try:
        eventually(is_in_force, "the policy")
        yield
    finally:
        Kube().delete("ValidatingAdmissionPolicyBinding", name)
        Kube().delete("ValidatingAdmissionPolicy", name)
