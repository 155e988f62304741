package main

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var groupVersion = schema.GroupVersion{Group: "examples.davit.dev", Version: "v1"}

// Website follows guests/examples/website/crd.yaml.
type Website struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              WebsiteSpec   `json:"spec"`
	Status            WebsiteStatus `json:"status,omitzero"`
}

type WebsiteSpec struct {
	Image     string                      `json:"image"`
	Replicas  int32                       `json:"replicas"`
	Port      int32                       `json:"port"`
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
}

type WebsiteStatus struct {
	ObservedGeneration int64  `json:"observedGeneration"`
	Ready              bool   `json:"ready"`
	ReadyReplicas      int32  `json:"readyReplicas"`
	URL                string `json:"url"`
	Message            string `json:"message,omitempty"`
}

type WebsiteList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Website `json:"items"`
}

func (site *Website) deepCopy() *Website {
	out := *site
	site.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	site.Spec.Resources.DeepCopyInto(&out.Spec.Resources)
	return &out
}

func (site *Website) DeepCopyObject() runtime.Object { return site.deepCopy() }

func (list *WebsiteList) DeepCopyObject() runtime.Object {
	out := &WebsiteList{TypeMeta: list.TypeMeta, ListMeta: *list.ListMeta.DeepCopy()}
	for index := range list.Items {
		out.Items = append(out.Items, *list.Items[index].deepCopy())
	}
	return out
}
