//! Pods like those of an ordinary Deployment, and reviews of them.

use std::thread;

use davit_tests::{Value, json};

const WRITERS: usize = 8;

fn container(index: usize) -> Value {
    let variable =
        |n: usize| json!({"name": format!("SERVICE_{n}_URL"), "value": format!("http://service-{n}.shop.svc:8080")});
    let probe = |path: &str| {
        json!({
            "httpGet": {"path": path, "port": 8080, "scheme": "HTTP"},
            "timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3,
        })
    };
    json!({
        "name": format!("app-{index}"),
        "image": "registry.example.com/shop/checkout:1.42.0",
        "args": ["--listen=:8080", "--config=/etc/checkout/config.yaml"],
        "ports": [{"name": format!("http-{index}"), "containerPort": 8080 + index, "protocol": "TCP"}],
        "env": (0..16).map(variable).collect::<Vec<_>>(),
        "resources": {"limits": {"cpu": "1", "memory": "512Mi"}, "requests": {"cpu": "100m", "memory": "256Mi"}},
        "volumeMounts": [{"name": "config", "readOnly": true, "mountPath": "/etc/checkout"}],
        "livenessProbe": probe("/healthz"),
        "readinessProbe": probe("/readyz"),
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
        "imagePullPolicy": "IfNotPresent",
        "securityContext": {"capabilities": {"drop": ["ALL"]}, "privileged": false, "runAsNonRoot": true},
    })
}

/// It grows by containers, which the rule must look at, and not by one long string that is cheap to skip.
pub fn pod(name: &str, bytes: usize) -> Value {
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": name, "namespace": "shop",
            "labels": {"app.kubernetes.io/name": "checkout", "pod-template-hash": "7c9d8f6b5d"},
            "annotations": {"prometheus.io/scrape": "true", "prometheus.io/port": "8080"},
        },
        "spec": {
            "volumes": [{"name": "config", "configMap": {"name": "checkout", "defaultMode": 420}}],
            "restartPolicy": "Always", "terminationGracePeriodSeconds": 30, "dnsPolicy": "ClusterFirst",
            "serviceAccountName": "default", "schedulerName": "default-scheduler", "enableServiceLinks": true,
            "tolerations": (["not-ready", "unreachable"].map(|state| json!({
                "key": format!("node.kubernetes.io/{state}"),
                "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300,
            }))),
        },
    });
    let size = |value: &Value| value.to_string().len();
    pod["spec"]["containers"] = (0..(bytes - size(&pod)) / size(&container(999))).map(container).collect();
    pod["metadata"]["annotations"]["example.com/notes"] = "x".repeat(bytes.saturating_sub(size(&pod) + 23)).into();
    pod
}

pub fn review(pod: &Value, old: Option<&Value>) -> String {
    let (kind, resource) = (
        json!({"group": "", "version": "v1", "kind": "Pod"}),
        json!({"group": "", "version": "v1", "resource": "pods"}),
    );
    let request = json!({
        "uid": "705ab4f5-6393-11e8-b7cc-42010a800002",
        "kind": kind, "resource": resource, "requestKind": kind, "requestResource": resource,
        "name": pod["metadata"]["name"], "namespace": "shop",
        "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
        "userInfo": {"username": "system:serviceaccount:kube-system:replicaset-controller", "groups": ["system:authenticated"]},
        "object": pod, "oldObject": old, "dryRun": false,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string()
}

/// Runs `write` for each index, several at a time.
pub fn in_parallel(indexes: std::ops::Range<usize>, write: impl Fn(usize) + Sync) {
    thread::scope(|scope| {
        for writer in 0..WRITERS {
            let (share, write) = (indexes.clone().skip(writer).step_by(WRITERS), &write);
            scope.spawn(move || share.for_each(write));
        }
    });
}
