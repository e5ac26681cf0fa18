"""The installation that is examined, as the caller sees it."""

from contextlib import suppress
from dataclasses import dataclass

from servicepool.api import names
from servicepool.api.kinds import Kind
from servicepool.client.session import Session
from servicepool.kube.api import ApiError, KubeApi

_BINDING = Kind("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings")


@dataclass
class Patient:
    session: Session
    all_namespaces: bool = False
    system: str = names.SYSTEM_NAMESPACE
    """The namespace of the operator and the gateway."""

    @property
    def api(self) -> KubeApi:
        return self.session.objects.api

    @property
    def namespace(self) -> str:
        return self.session.settings.namespace

    @property
    def uses_lease_api(self) -> bool:
        return bool(self.session.settings.url or self.session.settings.in_pod)

    async def locate(self) -> None:
        """By the operator's binding. Labels would be no proof: any tenant can put them on a Deployment."""
        with suppress(ApiError):
            binding = await self.api.get(_BINDING, None, names.OPERATOR_SERVICE) or {}
            homes = (subject.get("namespace") for subject in binding.get("subjects", ()))
            self.system = next(filter(None, homes), self.system)
