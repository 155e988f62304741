//! Each effect: whether it would change anything, and the request if so.

use davit_api::fields::{Fields, Path};
use davit_api::grants::Subresource;
use davit_api::plan::{ApplyOptions, DeleteOptions, PatchFormat, PatchOptions, Propagation};
use davit_api::{Effect, Target, json, patch};
use serde_json::{Value, json};

use super::compare::fingerprint;
use super::send::{Found, Step};
use super::{Halt, Mode, Run};
use crate::{ApiError, Request};

impl Found<'_> {
    fn path_to(&self, subresource: Option<Subresource>) -> String {
        subresource.map_or_else(|| self.path.clone(), |subresource| format!("{}/{subresource}", self.path))
    }

    /// Whether the object is gone, or is another than the one that the guest meant.
    fn is_gone(&self, uid: Option<&str>) -> bool {
        self.object.as_ref().is_none_or(|object| uid.is_some_and(|uid| uid != &*object.uid))
    }

    pub(super) fn fingerprint(&self, wanted: &Value) -> Option<u64> {
        self.object.as_ref().map(|object| fingerprint(object, wanted))
    }
}

/// The fields that a body sets, two levels deep.
fn fields_of(body: &Value) -> Fields {
    let paths = body.as_object().into_iter().flatten().flat_map(|(name, value)| match value.as_object() {
        Some(inner) if inner.len() <= 16 => inner.keys().map(|field| Path::new([name.as_str(), field])).collect(),
        _ => vec![Path::new([name.as_str()])],
    });
    paths.collect::<Vec<_>>().into()
}

fn patch_request(path: &str, body: &Value, options: &PatchOptions) -> Request {
    let preconditions = [("uid", &options.uid), ("resourceVersion", &options.resource_version)];
    let preconditions = preconditions.into_iter().filter_map(|(field, value)| Some((field, value.as_deref()?)));
    let mut body = body.clone();
    if let Value::Array(operations) = &mut body {
        // The server takes a resourceVersion that a patch sets as a precondition, and answers 409.
        let op = |field| if field == "uid" { "test" } else { "replace" };
        operations.splice(
            0..0,
            preconditions
                .map(|(field, value)| json!({"op": op(field), "path": format!("/metadata/{field}"), "value": value})),
        );
        return Request::json_patch(path, &body);
    }
    preconditions.for_each(|(field, value)| body["metadata"][field] = value.into());
    Request::merge(path, &body)
}

impl Run<'_> {
    pub(super) async fn effect(&mut self, effect: &Effect, identity: u64) -> Result<(), Halt> {
        match effect {
            Effect::Own { target, object, options } => self.own(target, object, options, identity).await,
            Effect::Apply { target, object, options } => self.apply(target, object, options, identity).await,
            Effect::Create { target, object, .. } => self.create(target, object, identity).await,
            Effect::Patch { target, patch, options } => self.patch(target, patch, options, identity).await,
            Effect::Delete { target, options } => self.delete(target, options, identity).await,
            Effect::Event(event) => self.event(event, identity).await,
            Effect::Keep(_) | Effect::NodeStatus(_) | Effect::NodeLimits(_) => Ok(()),
        }
    }

    /// Has the key called again if someone changes what this body sets, or with no body, removes the object.
    fn follow(&self, found: &Found<'_>, body: Option<&Value>) {
        let fields = body.map_or_else(Fields::identity, fields_of);
        let fields = Some(&fields).filter(|_| body.is_none() || !found.target.kind().is_secret());
        self.job.reader.follow(&found.watch, found.target, fields, found.object.as_ref().map(|object| object.version));
    }

    pub(super) fn remember(&mut self, found: &Found<'_>, wanted: &Value, identity: u64) {
        if let Some(result) = found.fingerprint(wanted).filter(|_| self.applier.mode == Mode::Enforce) {
            self.memory.remember(identity, result);
        }
    }

    pub(super) fn is_as_left(&self, found: &Found<'_>, wanted: &Value, identity: u64) -> bool {
        self.memory.result(identity).is_some_and(|result| found.fingerprint(wanted) == Some(result))
    }

    /// A miss in the cache may be lag, so only the server can say that an object is gone.
    async fn confirm_gone(&self, found: &mut Found<'_>, uid: Option<&str>) -> Result<bool, Halt> {
        if found.is_gone(uid) {
            self.refresh(found).await?;
        }
        Ok(found.is_gone(uid))
    }

    /// Sends a write to an object that exists. If that fails because it has gone meanwhile, the write counts as done.
    async fn send_unless_gone(&mut self, found: &mut Found<'_>, uid: Option<&str>, step: Step) -> Result<(), Halt> {
        let result = self.send(found, step).await;
        if let Err(Halt::Failed(ApiError { code: 404 | 409 | 422, .. })) = &result {
            self.refresh(found).await?;
            if found.is_gone(uid) {
                return Ok(());
            }
        }
        result
    }

    async fn apply(
        &mut self,
        target: &Target,
        object: &Value,
        options: &ApplyOptions,
        identity: u64,
    ) -> Result<(), Halt> {
        let (mut found, uid) = (self.find(target).await?, options.uid.as_deref());
        let must_exist = uid.is_some() || options.subresource.is_some();
        if must_exist && self.confirm_gone(&mut found, uid).await? {
            return Ok(());
        }
        // Only the server knows whether an earlier apply set fields that this one drops, so the first is always sent.
        let seems_done = self.applier.mode == Mode::Monitor
            && found.object.as_ref().is_some_and(|live| super::compare::satisfies(&live.value(), object));
        if !seems_done && !self.is_as_left(&found, object, identity) {
            let mut body = object.clone();
            if let Some(uid) = uid {
                body["metadata"]["uid"] = uid.into();
            }
            let verb = if found.object.is_some() { "apply" } else { "create" };
            let step = Step {
                verb,
                request: Request::apply(&found.path_to(options.subresource), &body),
                identity,
                destroys: false,
            };
            if must_exist {
                self.send_unless_gone(&mut found, uid, step).await?;
            } else {
                self.send(&mut found, step).await?;
            }
            self.remember(&found, object, identity);
        }
        self.follow(&found, Some(object));
        Ok(())
    }

    async fn create(&mut self, target: &Target, object: &Value, identity: u64) -> Result<(), Halt> {
        let mut found = self.find(target).await?;
        if found.object.is_none() {
            let request = Request::create(found.path.rsplit_once('/').unwrap_or_default().0, object);
            match self.send(&mut found, Step { verb: "create", request, identity, destroys: false }).await {
                Err(Halt::Failed(ApiError { code: 409, .. })) => {}
                other => other?,
            }
        }
        self.follow(&found, None);
        Ok(())
    }

    async fn patch(
        &mut self,
        target: &Target,
        body: &Value,
        options: &PatchOptions,
        identity: u64,
    ) -> Result<(), Halt> {
        let (mut found, uid) = (self.find(target).await?, options.uid.as_deref());
        let preview = |found: &Found<'_>| {
            let before = found.object.as_ref().map(|object| object.value()).unwrap_or_default();
            let after = patch::preview(&before, body, options.format);
            after.map(|after| (before, after)).map_err(|(code, message)| ApiError::new(code, message))
        };
        let mut previewed = preview(&found);
        if found.is_gone(uid) || previewed.is_err() {
            self.refresh(&mut found).await?;
            if found.is_gone(uid) {
                return Ok(());
            }
            previewed = preview(&found);
        }
        let (before, after) = previewed?;
        let shape = if options.format == PatchFormat::Merge { body } else { &Value::Null };
        if before != after && !self.is_as_left(&found, shape, identity) {
            let finalizers = |object: &Value| object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
            let destroys = finalizers(&before).iter().any(|name| !finalizers(&after).contains(name));
            let request = patch_request(&found.path_to(options.subresource), body, options);
            self.send_unless_gone(&mut found, uid, Step { verb: "patch", request, identity, destroys }).await?;
            self.remember(&found, shape, identity);
        }
        if options.format == PatchFormat::Merge {
            self.follow(&found, Some(body));
        }
        Ok(())
    }

    pub(super) async fn delete(&mut self, target: &Target, options: &DeleteOptions, identity: u64) -> Result<(), Halt> {
        let mut found = self.find(target).await?;
        let gone = self.confirm_gone(&mut found, options.uid.as_deref()).await?;
        let Some(object) = found.object.clone().filter(|_| !gone) else { return Ok(()) };
        let granted_grace =
            object.metadata("deletionGracePeriodSeconds").and_then(|seconds| json::text(seconds).parse::<u32>().ok());
        let hastens = options.grace_period_seconds.zip(granted_grace).is_some_and(|(wanted, granted)| wanted < granted);
        if object.is_terminating() && !hastens {
            return Ok(());
        }
        let body = json!({
            "preconditions": {"uid": object.uid, "resourceVersion": options.resource_version},
            "gracePeriodSeconds": options.grace_period_seconds,
            "propagationPolicy": options.propagation_policy.unwrap_or(Propagation::Background),
            // With a body, the server ignores the query's dryRun.
            "dryRun": (self.applier.mode == Mode::DryRun).then_some(["All"]),
        });
        let step = Step { verb: "delete", request: Request::delete(&found.path, &body), identity, destroys: true };
        self.send_unless_gone(&mut found, Some(&object.uid), step).await
    }
}
