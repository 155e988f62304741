// The example no-privileged, in Go.
package main

import (
	"slices"
	"strings"

	"davit.dev/sdk/davit"
)

type container struct {
	Name, Image     string
	SecurityContext struct{ Privileged bool }
}

func privileged(read func(any, ...string) (bool, error)) ([]container, error) {
	var pod struct {
		Spec struct{ Containers, InitContainers, EphemeralContainers []container }
	}
	_, err := read(&pod, "spec")
	all := slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers, pod.Spec.EphemeralContainers)
	return slices.DeleteFunc(all, func(each container) bool { return !each.SecurityContext.Privileged }), err
}

func init() {
	davit.OnAdmit("pods", func(call *davit.Admission) error {
		containers, err := privileged(call.Object)
		if err != nil || len(containers) == 0 {
			return err
		}
		// A pod from before the plugin may still change in other ways, or it could never lose its finalizers.
		if before, err := privileged(call.OldObject); err != nil || slices.Equal(before, containers) {
			return err
		}
		var names []string
		for _, container := range containers {
			names = append(names, container.Name)
		}
		call.Deny("privileged containers are not allowed: " + strings.Join(names, ", "))
		return nil
	})
}

func main() {}
