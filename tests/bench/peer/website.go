package main

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

// websites is written as a careful author would: typed objects from the cache, and no write that changes nothing.
type websites struct{ client.Client }

func addWebsites(ctx context.Context, mgr ctrl.Manager, concurrency int) error {
	mgr.GetScheme().AddKnownTypes(groupVersion, &Website{}, &WebsiteList{})
	metav1.AddToGroupVersion(mgr.GetScheme(), groupVersion)
	// Asked for now, so that readiness waits for them.
	for _, kind := range []client.Object{&Website{}, &appsv1.Deployment{}, &corev1.Service{}} {
		if _, err := mgr.GetCache().GetInformer(ctx, kind); err != nil {
			return err
		}
	}
	return ctrl.NewControllerManagedBy(mgr).
		For(&Website{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&appsv1.Deployment{}).
		Owns(&corev1.Service{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: concurrency}).
		Complete(websites{mgr.GetClient()})
}

func (r websites) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var site Website
	if err := r.Get(ctx, request.NamespacedName, &site); err != nil || !site.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	deployment, deploymentErr := r.ensureDeployment(ctx, &site)
	failure := errors.Join(deploymentErr, r.ensureService(ctx, &site))
	// The cache lags behind an earlier write, whose event will bring the site back.
	if apierrors.IsAlreadyExists(failure) || apierrors.IsConflict(failure) {
		return ctrl.Result{}, nil
	}

	rollout, wanted := deployment.Status, site.Spec.Replicas
	status := WebsiteStatus{
		ObservedGeneration: site.Generation,
		Ready: failure == nil && rollout.ObservedGeneration == deployment.Generation &&
			rollout.Replicas == wanted && rollout.UpdatedReplicas == wanted && rollout.ReadyReplicas == wanted,
		ReadyReplicas: rollout.ReadyReplicas,
		URL:           fmt.Sprintf("http://%s.%s.svc", site.Name, site.Namespace),
	}
	if failure != nil {
		status.Message = failure.Error()
	}
	if status == site.Status {
		return ctrl.Result{}, failure
	}
	patch := client.MergeFrom(site.deepCopy())
	site.Status = status
	return ctrl.Result{}, errors.Join(failure, r.Status().Patch(ctx, &site, patch))
}

func labels(site *Website) map[string]string {
	return map[string]string{"examples.davit.dev/website": site.Name}
}

func (r websites) ensureDeployment(ctx context.Context, site *Website) (*appsv1.Deployment, error) {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: site.Name, Namespace: site.Namespace}}
	_, err := ctrl.CreateOrUpdate(ctx, r.Client, deployment, func() error {
		deployment.Labels = labels(site)
		deployment.Spec.Replicas = &site.Spec.Replicas
		deployment.Spec.Selector = &metav1.LabelSelector{MatchLabels: labels(site)}
		template := &deployment.Spec.Template
		template.Labels = labels(site)
		if len(template.Spec.Containers) != 1 {
			template.Spec.Containers = make([]corev1.Container, 1)
		}
		// Field by field, so that the server's defaults stay and cause no further update.
		container := &template.Spec.Containers[0]
		container.Name, container.Image, container.Resources = "web", site.Spec.Image, site.Spec.Resources
		container.Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: site.Spec.Port, Protocol: corev1.ProtocolTCP}}
		return ctrl.SetControllerReference(site, deployment, r.Scheme())
	})
	return deployment, err
}

func (r websites) ensureService(ctx context.Context, site *Website) error {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: site.Name, Namespace: site.Namespace}}
	_, err := ctrl.CreateOrUpdate(ctx, r.Client, service, func() error {
		service.Labels, service.Spec.Selector = labels(site), labels(site)
		service.Spec.Ports = []corev1.ServicePort{
			{Name: "http", Port: 80, TargetPort: intstr.FromString("http"), Protocol: corev1.ProtocolTCP},
		}
		return ctrl.SetControllerReference(site, service, r.Scheme())
	})
	return err
}
