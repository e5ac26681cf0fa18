"""What Kubernetes' own roles come to include."""

import pytest

from servicepool.api import kinds
from tests.e2e.support.kube import checked, eventually

TENANT_KINDS = (kinds.POOL, kinds.INSTANCE, kinds.CLAIM, kinds.RESERVATION, kinds.AVAILABILITY_CHECK)
READ = {"get", "list", "watch"}
WRITE = {"create", "update", "patch", "delete"}
ALL = READ | WRITE | {"deletecollection"}


@pytest.mark.parametrize(("role", "verbs"), [("view", READ), ("edit", READ | WRITE), ("admin", ALL)])
def test_a_standard_role_reaches_every_kind_of_a_tenant_and_no_status(space, role, verbs):
    space.kubectl("create", "rolebinding", role, f"--clusterrole={role}", "--user=member")

    def allowed(kind, subresource=""):
        def may(verb):
            attributes = {"group": "servicepool.io", "resource": kind.plural, "subresource": subresource}
            spec = {
                "user": "member",
                "resourceAttributes": attributes | {"namespace": space.name, "verb": verb},
            }
            return checked(space.http.post(kinds.ACCESS_REVIEW.path(), json={"spec": spec}))["status"][
                "allowed"
            ]

        return set(filter(may, ALL))

    eventually(lambda: all(allowed(kind) == verbs for kind in TENANT_KINDS))
    assert not any(allowed(kind, "status") for kind in TENANT_KINDS)
    assert not allowed(kinds.RECORD)
