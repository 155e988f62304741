//! Which kinds the cluster serves, and under which resource names.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use davit_api::{Kind, KindInfo, ReadError};
use parking_lot::Mutex;
use serde::Deserialize;

use crate::{Cluster, Request};

/// How long "not served" is believed, and how long the list of all kinds.
const MISS_LASTS: Duration = Duration::from_secs(1);
const LIST_LASTS: Duration = Duration::from_secs(10);
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

#[derive(Default)]
pub struct Discovery {
    known: Mutex<HashMap<Kind, Arc<KindInfo>>>,
    /// Held over a refresh, so that a burst of misses makes one.
    refreshed: tokio::sync::Mutex<Option<Instant>>,
    /// Group versions whose own server did not answer, so that their kinds are unknown rather than absent.
    stale: Mutex<Vec<String>>,
}

#[derive(Deserialize)]
struct Groups {
    #[serde(default)]
    items: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    metadata: Named,
    #[serde(default)]
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Named {
    #[serde(default)]
    name: String,
}

#[derive(Deserialize)]
struct Version {
    #[serde(rename = "version")]
    name: String,
    #[serde(default)]
    resources: Vec<Resource>,
    #[serde(default)]
    freshness: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resource {
    #[serde(rename = "resource")]
    plural: String,
    response_kind: Option<ResponseKind>,
    scope: String,
}

#[derive(Deserialize)]
struct ResponseKind {
    kind: String,
}

impl Cluster {
    pub async fn resolve(&self, kind: &Kind) -> Result<Arc<KindInfo>, ReadError> {
        let known = || self.discovery.known.lock().get(kind).cloned();
        if let Some(info) = known() {
            return Ok(info);
        }
        self.refresh(MISS_LASTS).await?;
        known().ok_or_else(|| match self.discovery.stale.lock().contains(&kind.api_version) {
            true => ReadError::Unavailable(format!("the server of {} does not answer", kind.api_version)),
            false => ReadError::NotServed(format!("the cluster does not serve {kind}; is its CRD installed?")),
        })
    }

    pub async fn kinds(&self) -> Result<Vec<KindInfo>, ReadError> {
        self.refresh(LIST_LASTS).await?;
        let mut kinds: Vec<_> = self.discovery.known.lock().values().map(|info| KindInfo::clone(info)).collect();
        kinds.sort_by(|a, b| a.kind.cmp(&b.kind));
        Ok(kinds)
    }

    /// Drops a kind whose URL has stopped answering.
    pub(crate) fn forget(&self, kind: &Kind) {
        self.discovery.known.lock().remove(kind);
    }

    async fn refresh(&self, lasts: Duration) -> Result<(), ReadError> {
        let mut refreshed = self.discovery.refreshed.lock().await;
        if refreshed.is_some_and(|time| time.elapsed() < lasts) {
            return Ok(());
        }
        let (mut known, mut stale) = (HashMap::new(), Vec::new());
        for root in ["/api", "/apis"] {
            let body = self.send(Request::get(root).accepting(AGGREGATED)).await?;
            let groups: Groups =
                serde_json::from_slice(&body).map_err(|error| ReadError::Unavailable(format!("discovery: {error}")))?;
            for Group { metadata: Named { name: group }, versions } in groups.items {
                for Version { name: version, resources, freshness } in versions {
                    let api_version = if group.is_empty() { version } else { format!("{group}/{version}") };
                    for Resource { plural, response_kind, scope } in resources {
                        let Some(ResponseKind { kind }) = response_kind else { continue };
                        let kind = Kind { api_version: api_version.clone(), kind };
                        let info = KindInfo { kind: kind.clone(), plural, namespaced: scope == "Namespaced" };
                        known.entry(kind).or_insert_with(|| Arc::new(info));
                    }
                    stale.extend((freshness == "Stale").then_some(api_version));
                }
            }
        }
        (*self.discovery.known.lock(), *self.discovery.stale.lock()) = (known, stale);
        *refreshed = Some(Instant::now());
        Ok(())
    }
}
