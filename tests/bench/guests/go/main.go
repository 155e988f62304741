// The example no-privileged, in Go.
package main

import (
	"slices"
	"strings"

	"davit.dev/sdk/davit"
)

type container struct {
	Name            string
	SecurityContext struct{ Privileged bool }
}

func privileged(read func(any, ...string) (bool, error)) (names []string, err error) {
	var pod struct {
		Spec struct{ Containers, InitContainers, EphemeralContainers []container }
	}
	_, err = read(&pod, "spec")
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers, pod.Spec.EphemeralContainers) {
		if container.SecurityContext.Privileged {
			names = append(names, container.Name)
		}
	}
	return names, err
}

func init() {
	davit.OnAdmit("pods", func(call *davit.Admission) error {
		names, err := privileged(call.Object)
		if len(names) == 0 {
			return err
		}
		// A pod from before the plugin must still be able to lose its finalizers.
		before, err := privileged(call.OldObject)
		names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(before, name) })
		if len(names) > 0 {
			call.Deny("privileged containers are not allowed: " + strings.Join(names, ", "))
		}
		return err
	})
}

func main() {}
