//! Checks of the webhook configurations, and of the API server's way to the host.

use davit_api::marks;
use davit_api::policy::protected::RECOVERY_CONDITION;
use davit_cluster::webhooks;
use davit_server::admission::configuration::{AKS_OPT_OUT, entries_of};
use davit_server::admission::contest;
use davit_server::admission::probe::{self, Outcome};
use davit_server::installation::{self, NAME};
use serde_json::Value;

use super::finding::{Finding, Findings};
use super::site::{Site, container, items, name, text};

fn path(mutating: bool) -> String {
    format!("/apis/admissionregistration.k8s.io/v1/{}", webhooks::kind(mutating).usual_plural())
}

/// Checks that the webhook configurations exist, that nobody else writes them, and that none is left over.
pub async fn entries(site: &Site) -> Findings {
    let mut findings = Vec::new();
    for mutating in [false, true] {
        let kind = webhooks::kind(mutating).kind;
        let local = site.list(&path(mutating), marks::LOCAL_RUN).await?;
        for configuration in local.iter().filter(|configuration| !name(configuration).ends_with(probe::NAME)) {
            findings.push(Finding::warning(
                format!("The {kind} {} is a local run's, and stays if that run is killed.", name(configuration)),
                "If the run has ended, remove it with `davit uninstall`, which spares a running installation.",
            ));
        }
        let shown = format!("The {kind} {NAME}");
        match (site.get(&format!("{}/{NAME}", path(mutating))).await?, &site.deployment) {
            (Some(configuration), Some(_)) => {
                findings.extend(other_writers(site, &shown, &configuration).await?);
                findings.extend(items(&configuration["webhooks"]).filter_map(wildcard));
                findings.extend(items(&configuration["webhooks"]).filter_map(on_reviews));
            }
            (None, Some(_)) => findings.push(Finding::problem(
                format!("{shown} is missing, so its hooks are never called."),
                "Apply the chart again. The host fills it in, but may not create it.",
            )),
            (Some(configuration), None) if configuration["webhooks"].is_array() => findings.push(Finding::problem(
                format!("{shown} has hooks, and no host is here to answer them."),
                "Install the chart again, or run `davit uninstall`.",
            )),
            (_, None) => {}
        }
    }
    Ok(findings)
}

async fn other_writers(site: &Site, shown: &str, configuration: &Value) -> Findings {
    let metadata = &configuration["metadata"];
    let mut findings = Vec::new();
    if let Some(manager) = contest::other_manager(configuration) {
        findings.push(Finding::warning(
            format!("{shown} has entries that the field manager {manager} has changed."),
            "Have it leave them alone. The host keeps such a change only while it takes no namespace from a hook.",
        ));
    }
    let has_opted_out = ["annotations", "labels"].iter().any(|marks| metadata[marks][AKS_OPT_OUT] == "true");
    if !has_opted_out && !site.list("/api/v1/namespaces", "kubernetes.azure.com/managedby=aks").await?.is_empty() {
        findings.push(Finding::warning(
            format!("{shown} is open to the Admissions Enforcer of AKS, which rewrites its entries."),
            format!("Upgrade the chart, and do not override {AKS_OPT_OUT} in the value webhookAnnotations."),
        ));
    }
    if metadata["ownerReferences"].is_array()
        && installation::is_argo_cds(&serde_json::from_value(configuration.clone())?)
    {
        findings.push(Finding::warning(
            format!("{shown} has an owner, so Argo CD will not delete it with the application."),
            "Upgrade the host, or set the value uninstall.namespaceOwnsWebhooks to false.",
        ));
    }
    Ok(findings)
}

/// The host cannot know what a network plugin must write to give a pod its address.
fn wildcard(entry: &Value) -> Option<Finding> {
    let has_wildcard = |rule: &Value, list: &str| items(&rule[list]).any(|item| text(item).starts_with('*'));
    let is_on_everything = |rule: &Value| has_wildcard(rule, "apiGroups") && has_wildcard(rule, "resources");
    if entry["failurePolicy"] != "Fail" || !items(&entry["rules"]).any(is_on_everything) {
        return None;
    }
    let hook = text(&entry["name"]);
    Some(if items(&entry["matchConditions"]).any(|condition| condition["name"] == RECOVERY_CONDITION) {
        Finding::warning(
            format!("The hook {hook} fails closed on every group, also on any resources of the pod network's plugin."),
            "If the network plugin writes custom resources to start a pod, keep the hook from them, or let it fail open.",
        )
    } else {
        Finding::problem(
            format!("The hook {hook} fails closed on what the control plane needs to bring back a dead host."),
            "Upgrade the host, which then spares those requests.",
        )
    })
}

/// A policy on these reviews would stop being enforced at a cluster's upgrade, and nothing else would show it.
fn on_reviews(entry: &Value) -> Option<Finding> {
    let mut groups = items(&entry["rules"]).flat_map(|rule| items(&rule["apiGroups"])).map(text);
    let group = groups.find(|group| ["authentication.k8s.io", "authorization.k8s.io"].contains(group))?;
    Some(Finding::warning(
        format!(
            "The hook {} is on the reviews of {group}, which webhooks do not see from Kubernetes 1.37 on.",
            text(&entry["name"])
        ),
        "Enforce its policy with RBAC or an authorization webhook.",
    ))
}

/// Checks that the API server can call the host, by sending a probe.
pub async fn reachability(site: &Site) -> Findings {
    let Some(plugin) = site.plugins.first() else { return Ok(Vec::new()) };
    let mut configurations = site.list(&path(probe::IS_MUTATING), marks::LOCAL_RUN).await?;
    configurations.extend(site.get(&format!("{}/{NAME}", path(probe::IS_MUTATING))).await?);
    if !configurations.iter().any(|configuration| entries_of(configuration).contains_key(probe::NAME)) {
        configurations.extend(site.get(&format!("{}/{NAME}", path(!probe::IS_MUTATING))).await?);
        let has_hooks = |configuration: &Value| name(configuration) == NAME && configuration["webhooks"].is_array();
        return Ok(configurations.iter().any(has_hooks).then(unanswered).into_iter().collect());
    }
    Ok(match probe::send(&site.cluster, name(plugin)).await {
        Outcome::Reached => Vec::new(),
        Outcome::NotCalled => vec![unanswered()],
        Outcome::Failed(error) => vec![Finding::unknown(format!("cannot send a dry-run request: {error}"))],
        Outcome::Unreachable(cause) => {
            let mend = way_in(&cause, &site.version, site.deployment.as_ref());
            vec![Finding::problem(format!("The API server cannot call the host: {cause}"), mend)]
        }
    })
}

fn unanswered() -> Finding {
    Finding::warning(
        "Hooks are registered, but the host did not take part in a check that the API server can call it.",
        "Upgrade every replica of the host to this release.",
    )
}

/// The mend for a call that failed with this cause, on the platform that the API server's version names.
fn way_in(cause: &str, version: &str, deployment: Option<&Value>) -> String {
    let Some(deployment) = deployment else {
        return "Give the local run a --webhook-url that leads the API server to its --listen address.".to_owned();
    };
    let https = items(&container(deployment)["ports"]).find(|port| port["name"] == "https");
    let port = https.map_or(&Value::Null, |https| &https["containerPort"]);
    let general =
        format!("Let the API server reach port {port} of the host's pods, past any firewall and NetworkPolicy.");
    if cause.contains("x509") || cause.contains("tls:") {
        "Check that the certificate is for davit.NAMESPACE.svc and has its ca.crt, and check tls.clientCaConfigMap."
            .into()
    } else if cause.contains("no endpoints") || cause.contains("not found") {
        format!("Check that the Service {NAME} exists, and that a replica of the host is ready.")
    } else if version.contains("-gke") && *port != 10250 {
        format!("{general} On a private GKE cluster, set the value webhookPort to 10250.")
    } else if version.contains("-eks") && deployment["spec"]["template"]["spec"]["hostNetwork"] != true {
        format!("{general} On EKS with another network plugin than Amazon's, set the value hostNetwork to true.")
    } else {
        general
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_mend_for_a_timeout_fits_the_platform() {
        let container = json!({"name": "davit", "ports": [{"name": "https", "containerPort": 8443}]});
        let deployment = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
        let mend = |version| way_in("context deadline exceeded", version, Some(&deployment));
        assert!(mend("v1.34.1-gke.1").contains("webhookPort to 10250"));
        assert!(mend("v1.34.1-eks-1a2b3c").contains("hostNetwork"));
        assert!(mend("v1.34.1").contains("port 8443") && !mend("v1.34.1").contains("value"));
    }
}
