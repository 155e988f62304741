//! Keeps one store current: lists the objects, watches them, and lists again whenever the watch may have missed some.
//!
//! A quiet watch and a dead one look the same, so the server is asked to end each watch after a short term. One that
//! outlives its term has lost its connection. A watch from a resource version that the server has not reached, as after
//! a restore of etcd, is quiet too. So a watch that broke off resumes only if the server is seen to be no further back.

use std::sync::Arc;
use std::time::Duration;

use davit_api::{KindInfo, ReadError, json};
use futures::{AsyncBufReadExt, TryStreamExt};
use http_body_util::BodyExt;
use tokio::time::{Instant, sleep, timeout_at};

use super::lister::{Lister, Unfinished, watch_request};
use crate::backoff::Backoff;
use crate::connection::live::{METADATA_LIST, version_of};
use crate::scope::field_equals;
use crate::store::{Health, Store};
use crate::{ApiError, Cluster, Object, Scope};

/// How late the end of a watch may be before its connection counts as dead.
const GRACE: Duration = Duration::from_secs(5);
/// A watch that has stayed open this long works, even if it has had nothing to say.
const PROVEN_AFTER: Duration = Duration::from_secs(1);
/// A first list that is put off this often has not failed yet. The API server answers 429 while it fills its own cache
/// of a kind, which it does after a restart and at a custom resource's first use.
const PATIENT_TRIES: u32 = 5;

pub(super) struct Watcher {
    cluster: Cluster,
    scope: Scope,
    store: Arc<Store>,
    /// How long the server is asked to keep each watch open.
    term: Duration,
    backoff: Backoff,
    /// Whether streaming lists are worth asking for.
    streams: bool,
}

/// Why a watch ended before its term was up.
enum Break {
    /// Nothing came in time, or the store was found to differ from the server.
    Silent,
    /// Somebody needs fields that the store lacks.
    Outgrown,
    Failed(ApiError),
}

impl From<ApiError> for Break {
    fn from(error: ApiError) -> Self {
        Self::Failed(error)
    }
}

impl Watcher {
    pub fn new(cluster: Cluster, scope: Scope, store: Arc<Store>, term: Duration) -> Self {
        let backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(8));
        Self { cluster, scope, store, term, backoff, streams: true }
    }

    pub async fn run(mut self) {
        loop {
            let problem = match self.cluster.resolve_for(self.store.kind(), &["list", "watch"]).await {
                Ok(info) if self.scope.namespace.is_some() && !info.namespaced => {
                    ReadError::Other(info.check_namespace(self.scope.namespace.as_deref()).err().unwrap_or_default())
                }
                Ok(info) => {
                    let error = self.follow(&info).await;
                    self.wait_as_asked(&error).await;
                    if error.code == 429 && self.backoff.failures() < PATIENT_TRIES {
                        sleep(self.backoff.fail()).await;
                        continue;
                    }
                    self.cluster.read_error(&info.kind, error)
                }
                Err(error) => error,
            };
            if self.store.set_health(Health::Failed(problem.clone())) {
                tracing::warn!(kind = %self.store.kind(), "waiting to watch: {problem}");
            }
            sleep(self.backoff.fail()).await;
        }
    }

    /// Returns only when the store can no longer be relied on. Through an outage it serves what it last knew.
    async fn follow(&mut self, info: &KindInfo) -> ApiError {
        let mut resume_from = match self.list(info).await {
            Ok(version) => Some(version),
            Err(error) => return error,
        };
        loop {
            let result = match &mut resume_from {
                Some(version) => self.watch(info, version).await,
                None => self.list(info).await.map(|version| resume_from = Some(version)).map_err(Break::Failed),
            };
            let error = match result {
                Ok(()) => continue,
                Err(Break::Outgrown) => {
                    resume_from = None;
                    continue;
                }
                Err(Break::Failed(error)) if matches!(error.code, 400 | 403 | 404 | 405) => return error,
                Err(Break::Failed(error)) => error,
                Err(Break::Silent) => {
                    tracing::warn!(kind = %info.kind, "the watch has gone silent, so its objects are listed again");
                    // A streaming list comes from the server's own cache, which may be what has gone wrong.
                    self.streams = false;
                    resume_from = None;
                    ApiError::new(0, "the API server sends nothing")
                }
            };
            if error.code == 0 {
                self.cluster.reconnect();
            }
            let may_resume = self.may_resume(info, resume_from.as_deref(), &error).await;
            if may_resume != Ok(true) {
                resume_from = None;
            }
            let cause = may_resume.as_ref().err().unwrap_or(&error);
            if self.store.interrupted(&cause.message) {
                tracing::warn!(kind = %info.kind, "the watch keeps failing, so changes are not seen: {cause}");
            }
            tracing::debug!(kind = %info.kind, "the watch was interrupted: {error}");
            self.wait_as_asked(&error).await;
            sleep(self.backoff.fail()).await;
        }
    }

    async fn wait_as_asked(&self, error: &ApiError) {
        if let Some(delay) = error.retry_after() {
            sleep(delay).await;
        }
    }

    /// Fills the store, and gives the resource version to watch from. It starts again if more fields are needed meanwhile.
    async fn list(&mut self, info: &KindInfo) -> Result<String, ApiError> {
        let mut is_stream = self.streams;
        let version = loop {
            self.store.claimed().await;
            let attempt = Lister::begin(&self.cluster, info, &self.scope, &self.store);
            let outcome = tokio::select! {
                ended = async { if is_stream { attempt.stream().await } else { attempt.page().await } } => ended,
                () = self.store.outgrown() => continue,
            };
            match outcome {
                Ok(version) => break version,
                Err(Unfinished::Refused) => {}
                Err(Unfinished::Failed(error)) if is_stream && error.code != 429 => {
                    tracing::debug!(kind = %info.kind, "listing by pages, as a streaming list failed: {error}");
                    is_stream = false;
                    // These say nothing of whether the server can stream.
                    self.streams = matches!(error.code, 0 | 401 | 403 | 404 | 503 | 504);
                }
                Err(Unfinished::Failed(error)) => return Err(error),
            }
        };
        self.store.end_list(version.parse().unwrap_or_default());
        if self.store.set_health(Health::Ready) {
            tracing::debug!(kind = %info.kind, objects = self.store.size().0, "watching");
        }
        Ok(version)
    }

    /// Watches for one term, and moves `version` along.
    async fn watch(&mut self, info: &KindInfo, version: &mut String) -> Result<(), Break> {
        let store = self.store.clone();
        tokio::select! {
            result = self.read_events(info, version) => result,
            () = store.doubted() => Err(Break::Silent),
            () = store.outgrown() => Err(Break::Outgrown),
        }
    }

    async fn read_events(&mut self, info: &KindInfo, version: &mut String) -> Result<(), Break> {
        let request = watch_request(info, &self.scope).with("resourceVersion", version);
        let request = request.with("timeoutSeconds", &self.term.as_secs().to_string());
        let end = Instant::now() + self.term;
        let body = timeout_at(end + GRACE, self.cluster.stream(request)).await.map_err(|_| Break::Silent)??;
        let mut events = body.into_data_stream().map_err(std::io::Error::other).into_async_read();
        let mut proven_at = Some(Instant::now() + PROVEN_AFTER);
        let mut event = Vec::new();
        loop {
            // A backlog may hold the end up, so what counts is that nothing at all arrives.
            let deadline = proven_at.unwrap_or_else(|| end.max(Instant::now()) + GRACE);
            match timeout_at(deadline, events.read_until(b'\n', &mut event)).await {
                Err(_) if proven_at.is_none() => return Err(Break::Silent),
                Err(_) => {}
                Ok(Err(error)) => return Err(ApiError::new(0, error).into()),
                Ok(Ok(_)) if event.ends_with(b"\n") => {
                    self.take_in(info, &event, version)?;
                    event.clear();
                    tokio::task::consume_budget().await;
                }
                Ok(Ok(_)) if Instant::now() + PROVEN_AFTER >= end => return Ok(()),
                Ok(Ok(_)) => return Err(ApiError::new(500, "the API server ended the watch early").into()),
            }
            if proven_at.take().is_some() {
                self.backoff.reset();
                self.store.resumed();
            }
        }
    }

    fn take_in(&self, info: &KindInfo, event: &[u8], version: &mut String) -> Result<(), ApiError> {
        let object = json::member(event, "object").unwrap_or_default();
        match json::member(event, "type").unwrap_or_default() {
            br#""ADDED""# | br#""MODIFIED""# => self.store.observed(Object::cacheable(&info.kind, object), true),
            br#""DELETED""# => self.store.observed_delete(&Object::cacheable(&info.kind, object)),
            br#""BOOKMARK""# => self.store.reached(version_of(object).parse().unwrap_or_default()),
            br#""ERROR""# => return Err(ApiError::from_status(500, object)),
            _ => return Err(ApiError::new(500, "the watch sent something that is not an event")),
        }
        *version = version_of(object);
        Ok(())
    }

    /// Whether a watch that broke off with this error can go on from where it was, with nothing missed.
    /// It fails if the server refuses a list too, which says more of the cause.
    async fn may_resume(&self, info: &KindInfo, version: Option<&str>, error: &ApiError) -> Result<bool, ApiError> {
        let Some(version) = version else { return Ok(false) };
        match error.code {
            410 => return Ok(false),
            // A list would only add to the load.
            429 => return Ok(true),
            _ => {}
        }
        // A server that cannot be reached may be having its etcd restored, and be past this version again by the time
        // that it answers.
        let request = Cluster::list_request(info, &self.scope_to_probe(info, error));
        let list = self.cluster.send(request.with("limit", "1").accepting(METADATA_LIST)).await?;
        Ok(match (version.parse::<u64>(), version_of(&list).parse::<u64>()) {
            (Ok(ours), Ok(servers)) => ours <= servers,
            _ => false,
        })
    }

    /// What to list one object of. That is cheap, and tells the server's present resource version.
    fn scope_to_probe(&self, info: &KindInfo, error: &ApiError) -> Scope {
        // Kubernetes 1.30 answers a watch so, with no cause, if it cannot convert the objects. Reading any one tells why.
        if error.code == 503 {
            return Scope { namespace: self.scope.namespace.clone(), ..Scope::default() };
        }
        let mut scope = self.scope.clone();
        if info.namespaced {
            scope.namespace.get_or_insert_with(|| "default".to_owned());
        }
        scope.field_selector.get_or_insert_with(|| field_equals("metadata.name", "davit"));
        scope
    }
}
