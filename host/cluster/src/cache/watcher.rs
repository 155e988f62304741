//! Keeps one store current.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use davit_api::{KindInfo, ReadError, json};
use futures::StreamExt;
use kube::api::{Api, ObjectMeta};
use kube::runtime::watcher::{self, Event};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{Health, Scope, Store};
use crate::backoff::Backoff;
use crate::{ApiError, Cluster, Object};

/// A page is in memory twice while it is read, beside the cache itself.
const PAGE_SIZE: u32 = 250;

/// An object as text. kube's watcher wants only its resourceVersion.
#[derive(Clone, Debug)]
struct Raw<const METADATA_ONLY: bool> {
    text: Box<RawValue>,
    metadata: ObjectMeta,
}

impl<'de, const METADATA_ONLY: bool> Deserialize<'de> for Raw<METADATA_ONLY> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Box::<RawValue>::deserialize(deserializer)?;
        let version = json::member(text.get().as_bytes(), "metadata")
            .and_then(|metadata| json::member(metadata, "resourceVersion"));
        let metadata =
            ObjectMeta { resource_version: version.map(|version| json::text(version).into()), ..ObjectMeta::default() };
        Ok(Self { text, metadata })
    }
}

impl<const METADATA_ONLY: bool> kube::Resource for Raw<METADATA_ONLY> {
    type DynamicType = KindInfo;
    type Scope = kube::core::DynamicResourceScope;

    fn kind(info: &KindInfo) -> Cow<'_, str> {
        info.kind.kind.as_str().into()
    }

    fn group(info: &KindInfo) -> Cow<'_, str> {
        info.kind.group().into()
    }

    fn version(info: &KindInfo) -> Cow<'_, str> {
        info.kind.version().into()
    }

    fn plural(info: &KindInfo) -> Cow<'_, str> {
        info.plural.as_str().into()
    }

    fn metadata_api() -> bool {
        METADATA_ONLY
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

pub async fn run(cluster: Cluster, scope: Scope, store: Arc<Store>) {
    let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(8));
    loop {
        let problem = match cluster.resolve(store.kind()).await {
            Ok(info) if scope.namespace.is_some() && !info.namespaced => {
                ReadError::Other(info.check_namespace(scope.namespace.as_deref()).err().unwrap_or_default())
            }
            Ok(info) if info.kind.is_secret() => follow::<true>(&cluster, &info, &scope, &store, &mut backoff).await,
            Ok(info) => follow::<false>(&cluster, &info, &scope, &store, &mut backoff).await,
            Err(error) => error,
        };
        if store.set_health(Health::Failed(problem.clone())) {
            tracing::warn!(kind = %store.kind(), "waiting to watch: {problem}");
        }
        tokio::time::sleep(backoff.fail()).await;
    }
}

/// Returns only when the store can no longer be relied on. Through an outage it serves what it last knew.
async fn follow<const METADATA_ONLY: bool>(
    cluster: &Cluster,
    info: &KindInfo,
    scope: &Scope,
    store: &Store,
    backoff: &mut Backoff,
) -> ReadError {
    let api: Api<Raw<METADATA_ONLY>> = match &scope.namespace {
        Some(namespace) => Api::namespaced_with(cluster.client(), namespace, info),
        None => Api::all_with(cluster.client(), info),
    };
    let mut config = watcher::Config::default().page_size(PAGE_SIZE);
    (config.field_selector, config.label_selector) = (scope.field_selector.clone(), scope.label_selector.clone());
    let object = |raw: Raw<METADATA_ONLY>| Object::cacheable(&info.kind, raw.text.get().as_bytes());
    let (mut events, mut listed) = (watcher::watcher(api, config).boxed(), false);
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => store.begin_list(),
            Ok(Event::InitApply(raw)) => store.observed(object(raw), false),
            Ok(Event::InitDone) => {
                store.end_list();
                if store.set_health(Health::Ready) {
                    tracing::debug!(kind = %info.kind, objects = store.size().0, "watching");
                }
                listed = true;
            }
            Ok(Event::Apply(raw)) => {
                backoff.reset();
                store.observed(object(raw), true);
            }
            Ok(Event::Delete(raw)) => store.observed_delete(&object(raw)),
            Err(error) => match api_error(error) {
                ApiError { code: 404, .. } => {
                    cluster.forget(&info.kind);
                    return ReadError::NotServed(format!(
                        "the cluster does not serve {}; is its CRD installed?",
                        info.kind
                    ));
                }
                error if !listed || matches!(error.code, 400 | 403 | 405) => return error.into(),
                error => {
                    tracing::debug!(kind = %info.kind, "the watch was interrupted: {error}");
                    tokio::time::sleep(backoff.fail()).await;
                }
            },
        }
        // A page is handed over with no wait of its own, and admission shares these threads.
        tokio::task::consume_budget().await;
    }
    ReadError::Unavailable("the watch ended".to_owned())
}

fn api_error(error: watcher::Error) -> ApiError {
    match error {
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => error.into(),
        watcher::Error::WatchError(status) => ApiError::new(status.code, status.message),
        watcher::Error::NoResourceVersion => ApiError::new(405, "this kind cannot be watched; read it with `live`"),
    }
}
