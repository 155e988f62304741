//! Removing what Davit has left in a cluster. What plugins made for users is never touched.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use davit_api::marks;
use davit_api::status::Status;
use davit_cluster::Cluster;
use davit_runtime::plugin::registry::plugin_kind;
use davit_server::installation::{CRDS, NAME, is_held, merge, untyped, webhook_configurations};
use k8s_openapi::api::admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Api, ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams};
use kube::{Client, ResourceExt};
use serde_json::json;

use super::agents::{retire, withdraw};
use super::log::{SweepLog, has_code};
use super::{conversions, finalizers};

const CHART_LABEL: &str = "app.kubernetes.io/name=davit";
const PLUGIN_ROLE_LABELS: [&str; 2] = ["davit.dev/aggregate-to-host", "davit.dev/aggregate-to-agent"];
const KEEPING: &str = "That would delete the Plugins. To keep them, first run `helm upgrade --reuse-values` with \
                       `--set uninstall.keepPlugins=true`, or delete only the namespace and run this again.";

/// One pass over a cluster, which removes what it finds of Davit.
pub struct Sweep {
    pub cluster: Cluster,
    pub client: Client,
    pub keep_plugins: bool,
    pub log: SweepLog,
}

impl Sweep {
    /// Removes all that can go. An installation that runs is spared unless `force` is set, and its Deployment is left
    /// to whatever installed it.
    pub async fn cluster(&mut self, force: bool) -> Result<()> {
        let selector = format!("{CHART_LABEL},app.kubernetes.io/component=host");
        let hosts = list(&untyped::<Deployment>(&self.client), &selector).await;
        let host = hosts.context("cannot look for an installed host")?.into_iter().next();
        let plugins = self.plugins().await?;
        for (kind, configurations) in webhook_configurations(&self.client) {
            for local in self.labelled(kind, &configurations, marks::LOCAL_RUN).await {
                self.delete(kind, &configurations, &local.name_any()).await;
            }
        }
        self.delete_local_leases().await;

        let mut spared = BTreeSet::new();
        if let Some(host) = host {
            let namespace = host.namespace().unwrap_or_default();
            let is_available = host.data["status"]["availableReplicas"].as_u64().is_some_and(|count| count > 0);
            if !force && (is_available || self.is_lease_held(&namespace).await?) {
                spared.extend(plugins.iter().map(ResourceExt::name_any));
                self.log.notes.push(format!(
                    "Davit is running in the namespace {namespace}, so its plugins were left alone. \
                     Remove it with `helm uninstall`, or add --force."
                ));
            } else {
                self.stop_plugins(&plugins).await;
                retire(&self.cluster, &namespace, &mut self.log).await;
                withdraw(&self.cluster, &mut self.log).await;
                self.log.notes.push(format!(
                    "Davit is still installed in the namespace {namespace}. \
                     Finish with `helm uninstall` or `kubectl delete -f`, as it was installed."
                ));
                if self.keep_plugins {
                    self.log.notes.push(KEEPING.to_owned());
                }
            }
        } else {
            for (kind, configurations) in webhook_configurations(&self.client) {
                self.delete_named(kind, &configurations, CHART_LABEL).await;
            }
            self.stop_plugins(&plugins).await;
            withdraw(&self.cluster, &mut self.log).await;
            self.delete_chart_leftovers().await;
        }
        let mut resources = finalizers::all_resources(&self.client, &mut self.log).await?;
        let dependents = self.log.found(conversions::dependents(&self.client).await, format_args!("list the CRDs"));
        for dependent in dependents.iter().flatten().filter(|dependent| !spared.contains(&dependent.plugin)) {
            self.log.notes.push(dependent.warning());
            dependent.avoid_conversion(&mut resources);
        }
        finalizers::remove(&self.client, &resources, &spared, &mut self.log).await;
        Ok(())
    }

    /// The chart's pre-delete hook. It has little more than the host's rights, so it looks for finalizers only where
    /// the Plugins say that they are.
    pub async fn before_chart_goes(&mut self, namespace: &str) -> Result<()> {
        if retire(&self.cluster, namespace, &mut self.log).await {
            withdraw(&self.cluster, &mut self.log).await;
        }
        if self.keep_plugins {
            self.keep_crds().await;
            return Ok(());
        }
        let plugins = self.plugins().await?;
        self.stop_plugins(&plugins).await;
        let statuses = plugins.iter().filter_map(|plugin| serde_json::from_value(plugin.data["status"].clone()).ok());
        let kinds: Vec<_> = statuses.flat_map(|status: Status| status.finalized_kinds).collect();
        let resources = finalizers::resources_of(&self.client, &kinds, &mut self.log).await;
        finalizers::remove(&self.client, &resources, &BTreeSet::new(), &mut self.log).await;
        Ok(())
    }

    /// Removes the Leases that local runs have made. One that is being renewed may have passed to an installed host.
    async fn delete_local_leases(&mut self) {
        let leases = self.labelled("Lease", &untyped::<Lease>(&self.client), marks::LOCAL_RUN).await;
        for namespace in leases.iter().filter(|lease| lease.name_any() == NAME).filter_map(ResourceExt::namespace) {
            if matches!(self.is_lease_held(&namespace).await, Ok(false)) {
                let leases = Api::<Lease>::namespaced(self.client.clone(), &namespace);
                let deleted = async { leases.delete(NAME, &DeleteParams::background()).await };
                self.log.act("delete", "Lease", &format!("{namespace}/{NAME}"), deleted).await;
            }
        }
    }

    /// A host that is starting takes the Lease long before it is ready.
    async fn is_lease_held(&self, namespace: &str) -> Result<bool> {
        let lease = Api::<Lease>::namespaced(self.client.clone(), namespace).get_opt(NAME).await;
        Ok(lease.context("cannot read the host's Lease")?.is_some_and(is_held))
    }

    fn plugin_api(&self) -> Api<DynamicObject> {
        let kind = GroupVersionKind::gvk(davit_api::GROUP, plugin_kind().version(), davit_api::plugin::KIND);
        Api::all_with(self.client.clone(), &ApiResource::from_gvk(&kind))
    }

    async fn plugins(&self) -> Result<Vec<DynamicObject>> {
        list(&self.plugin_api(), "").await.context("cannot list the Plugins")
    }

    /// The webhooks go before any user's object is patched, since with a dead host they could refuse that.
    async fn stop_plugins(&mut self, plugins: &[DynamicObject]) {
        if !self.keep_plugins {
            for plugin in plugins {
                self.delete(davit_api::plugin::KIND, &self.plugin_api(), &plugin.name_any()).await;
            }
        }
        for (kind, configurations) in webhook_configurations(&self.client) {
            let found = self.log.found(configurations.get(NAME).await, format_args!("read the {kind} {NAME}"));
            if found.is_some_and(|found| found.data["webhooks"].is_array()) && !self.log.has("delete", kind, NAME) {
                let emptied = merge(&configurations, NAME, json!({"webhooks": null}));
                self.log.act("remove the webhooks of", kind, NAME, emptied).await;
            }
        }
    }

    /// Frees the CRDs from the chart's ClusterRole, which a dead host cannot, and says whether both are free.
    ///
    /// The Witnesses stay with the Plugins, since a later install prunes by them.
    async fn keep_crds(&mut self) -> bool {
        let crds = untyped::<CustomResourceDefinition>(&self.client);
        let mut are_free = true;
        for name in CRDS {
            match crds.get_opt(name).await {
                Ok(Some(crd)) if !crd.owner_references().is_empty() => {
                    let freed = merge(&crds, name, json!({"metadata": {"ownerReferences": null}}));
                    are_free &= self.log.act("remove the owner of", "CustomResourceDefinition", name, freed).await;
                }
                Ok(_) => {}
                Err(error) => {
                    self.log.problem(format_args!("read the CRD {name}"), error);
                    are_free = false;
                }
            }
        }
        are_free
    }

    /// What lies outside the namespace, and so outlives it.
    async fn delete_chart_leftovers(&mut self) {
        let crds = untyped::<CustomResourceDefinition>(&self.client);
        if !self.keep_plugins {
            for name in CRDS {
                match crds.get_opt(name).await {
                    Ok(Some(_)) => self.delete("CustomResourceDefinition", &crds, name).await,
                    Ok(None) => {}
                    Err(error) => return self.log.problem(format_args!("read the CRD {name}"), error),
                }
            }
        } else if !self.keep_crds().await {
            // Deleting its owner would now take the Plugins that are to be kept.
            return;
        }

        for (kind, objects) in [
            ("ValidatingAdmissionPolicyBinding", untyped::<ValidatingAdmissionPolicyBinding>(&self.client)),
            ("ValidatingAdmissionPolicy", untyped::<ValidatingAdmissionPolicy>(&self.client)),
            ("ClusterRoleBinding", untyped::<ClusterRoleBinding>(&self.client)),
        ] {
            self.delete_named(kind, &objects, CHART_LABEL).await;
        }
        for label in PLUGIN_ROLE_LABELS.into_iter().chain([CHART_LABEL]) {
            self.delete_named("ClusterRole", &untyped::<ClusterRole>(&self.client), label).await;
        }
    }

    async fn labelled(&mut self, kind: &str, objects: &Api<DynamicObject>, selector: &str) -> Vec<DynamicObject> {
        self.log.found(list(objects, selector).await, format_args!("list the kind {kind}")).unwrap_or_default()
    }

    /// Deletes the objects that have these labels and are named as the chart names its own.
    async fn delete_named(&mut self, kind: &str, objects: &Api<DynamicObject>, selector: &str) {
        for object in self.labelled(kind, objects, selector).await {
            let is_plugins = PLUGIN_ROLE_LABELS.iter().any(|label| object.labels().contains_key(*label));
            if is_named_as_ours(&object) && !(self.keep_plugins && is_plugins) {
                self.delete(kind, objects, &object.name_any()).await;
            }
        }
    }

    async fn delete(&mut self, kind: &str, objects: &Api<DynamicObject>, name: &str) {
        self.log.act("delete", kind, name, objects.delete(name, &DeleteParams::background())).await;
    }
}

/// A label alone might be somebody else's.
fn is_named_as_ours(object: &DynamicObject) -> bool {
    object.name_any().strip_prefix(NAME).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
}

/// Kubernetes 1.30 leaves `items` out of an empty list of admission policies, which kube's own type refuses.
#[derive(serde::Deserialize)]
struct List {
    items: Option<Vec<DynamicObject>>,
}

/// A kind that is not served has no objects.
async fn list(objects: &Api<DynamicObject>, selector: &str) -> kube::Result<Vec<DynamicObject>> {
    let request = kube::core::Request::new(objects.resource_url()).list(&ListParams::default().labels(selector));
    let client = objects.clone().into_client();
    match client.request::<List>(request.map_err(kube::Error::BuildRequest)?).await {
        Err(error) if has_code(&error, 404) => Ok(Vec::new()),
        outcome => Ok(outcome?.items.unwrap_or_default()),
    }
}
