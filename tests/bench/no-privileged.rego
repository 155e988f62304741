# The example no-privileged, as OPA's default decision.
package system

privileged(pod) := [{"name": container.name, "image": container.image} |
	some field in ["containers", "initContainers", "ephemeralContainers"]
	some container in pod.spec[field]
	container.securityContext.privileged == true
]

default verdict := {"allowed": true}

verdict := {"allowed": false, "status": {"code": 403, "message": message}} if {
	containers := privileged(input.request.object)
	count(containers) > 0
	containers != privileged(object.get(input.request, "oldObject", null))
	names := concat(", ", [container.name | some container in containers])
	message := sprintf("privileged containers are not allowed: %s", [names])
}

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": object.union(verdict, {"uid": input.request.uid}),
}
