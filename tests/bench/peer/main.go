// Command peer is what Davit is measured beside: the website example on controller-runtime, or only a pod informer.
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"net/http"
	"os"
	"sync/atomic"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

var (
	probes      = flag.String("probes", "127.0.0.1:8081", "where /readyz is served")
	concurrency = flag.Int("concurrency", 8, "reconciles at once")
	pods        = flag.Bool("pods", false, "also keep every pod in an informer")
	strip       = flag.Bool("strip-managed-fields", false, "drop managedFields before caching, as Davit does")
)

func main() {
	flag.Parse()
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	if err := run(ctrl.SetupSignalHandler()); err != nil {
		slog.Error("the peer failed", "error", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	config.QPS = -1
	options := ctrl.Options{HealthProbeBindAddress: *probes, Metrics: server.Options{BindAddress: "0"}}
	if *strip {
		options.Cache.DefaultTransform = cache.TransformStripManagedFields()
	}
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return err
	}
	if err := addWebsites(ctx, mgr, *concurrency); err != nil {
		return err
	}
	if *pods {
		if _, err := mgr.GetCache().GetInformer(ctx, &corev1.Pod{}); err != nil {
			return err
		}
	}
	if err := addReadiness(mgr); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// addReadiness relies on the manager starting a runnable only once its caches are full.
func addReadiness(mgr ctrl.Manager) error {
	var synced atomic.Bool
	check := func(*http.Request) error {
		if !synced.Load() {
			return errors.New("the caches are filling")
		}
		return nil
	}
	started := manager.RunnableFunc(func(context.Context) error {
		synced.Store(true)
		return nil
	})
	return errors.Join(mgr.AddReadyzCheck("caches", check), mgr.Add(started))
}
