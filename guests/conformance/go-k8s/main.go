// Reads, mutates and writes the structs of k8s.io/api.
package main

import (
	"davit.dev/sdk/davit"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func init() {
	davit.OnAdmit("limit", limit)
	davit.OnReconcile("count", count)
}

func limit(call *davit.Admission) error {
	return davit.Mutate(call, func(pod *corev1.Pod) error {
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("64Mi")}
		return nil
	})
}

func count(call *davit.Reconcile) error {
	var service corev1.Service
	if found, err := call.Object(&service); !found {
		return err
	}
	var cpu resource.Quantity
	backends := davit.ListOptions{Namespace: service.Namespace, Selector: metav1.SetAsLabelSelector(service.Spec.Selector)}
	for pod, err := range davit.List[corev1.Pod](davit.Kind{APIVersion: "v1", Kind: "Pod"}, backends) {
		if err != nil {
			return err
		}
		cpu.Add(*pod.Spec.Containers[0].Resources.Requests.Cpu())
	}
	call.Own(&corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Name},
		Data:       map[string]string{"cpu": cpu.String()},
	})
	ref, err := davit.RefOf(&service)
	call.Event(ref, "Counted", cpu.String())
	return err
}

func main() {}
