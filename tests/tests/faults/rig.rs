//! A control plane with replicas of the host, each behind its own proxy, running four plugins.

use std::path::{Path, PathBuf};

use davit_tests::*;

use crate::disk::Disk;
use crate::proxy::Proxy;
use crate::workload::NAMESPACES;

const PLUGINS: [&str; 4] = ["website", "secret-mirror", "dedicated-volumes", "kosmos-eviction-guard"];

pub struct Replica {
    pub host: Host,
    pub proxy: Proxy,
    pub disk: Option<Disk>,
}

pub struct Rig {
    pub replicas: Vec<Replica>,
    pub cluster: Cluster,
    held_pod: Value,
}

pub fn website_crd() -> PathBuf {
    repository("guests/examples/website/crd.yaml")
}

impl Rig {
    pub fn start(replicas: usize) -> Self {
        let cluster = Cluster::start_with(ClusterOptions {
            controllers: true,
            manifests: vec![website_crd()],
            controller_flags: vec!["--node-monitor-grace-period=2h".into(), "--node-startup-grace-period=2h".into()],
            ..ClusterOptions::default()
        });
        for namespace in NAMESPACES {
            cluster.namespace(namespace);
            // Its token's volume would have a random name.
            let account = json!({"automountServiceAccountToken": false});
            cluster.objects("v1/ServiceAccount", namespace).patch("default", account);
        }
        let nodes = cluster.objects("v1/Node", "");
        nodes.create(json!({"metadata": {"name": "leaf", "labels": {"kosmos.io/node": "true"}}}));
        let spec = json!({
            "nodeName": "leaf", "containers": [{"name": "main", "image": "none"}],
            "tolerations": [{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0}],
        });
        let pods = cluster.objects("v1/Pod", "shop");
        let held_pod = pods.create(json!({"metadata": {"name": "held"}, "spec": spec}));

        let mut rig = Self { replicas: Vec::new(), cluster, held_pod };
        for _ in 0..replicas {
            rig.replicas.push(rig.start_replica(None));
        }
        for name in PLUGINS {
            rig.cluster.apply(bundled_plugin(name, json!({})));
        }
        let plugins = rig.cluster.objects("davit.dev/v1alpha1/Plugin", "");
        eventually("the plugins are ready", || {
            PLUGINS.iter().all(|name| plugins.condition(name, "Ready")["status"] == "True")
        });
        eventually("the guard is in force", || rig.try_eviction("?dryRun=All").code == 403);
        let jobs = rig.cluster.objects("batch.volcano.sh/v1alpha1/Job", "default");
        let mut attempt = 0;
        eventually("the volume hooks are in force", || {
            attempt += 1;
            let job = jobs.create(Volcano::job(&format!("probe-{attempt}"), 1, &[Volcano::entry("probe-", "Retain")]));
            let pod =
                rig.cluster.objects("v1/Pod", "default").request("POST", "?dryRun=All", Some(&Volcano::pod(&job, 0)));
            pod.text.contains("schedulingGates")
        });
        let taints = json!([{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}]);
        nodes.patch("leaf", json!({"spec": {"taints": taints}}));
        rig
    }

    pub fn start_replica(&self, cache: Option<&Path>) -> Replica {
        let proxy = Proxy::start(&self.cluster);
        let mut options = Host::watching(&self.cluster).flag("--kubeconfig", proxy.kubeconfig());
        if let Some(cache) = cache {
            options = options.flag("--cache-dir", cache);
        }
        Replica { host: options.start(), proxy, disk: None }
    }

    /// The position of the replica that runs the reconcilers.
    pub fn leader(&self) -> usize {
        eventually("a replica leads", || self.replicas.iter().position(Replica::leads))
    }

    /// Deletes the held pod as Kubernetes' taint-eviction controller would.
    pub fn try_eviction(&self, query: &str) -> Reply {
        let controller = self.cluster.as_user("system:serviceaccount:kube-system:node-controller");
        controller.request("DELETE", &format!("/api/v1/namespaces/shop/pods/held{query}"), None)
    }

    pub fn assert_pod_is_held(&self) {
        let pod = self.cluster.objects("v1/Pod", "shop").get("held").unwrap();
        assert_eq!(pod["metadata"]["uid"], self.held_pod["metadata"]["uid"]);
        assert_eq!(pod["metadata"]["deletionTimestamp"], Value::Null);
    }
}

impl Replica {
    pub fn leads(&self) -> bool {
        self.host.metric("davit_leader", &[]) > 0.0
    }
}
