//! Owning children, and pruning those that a key no longer asks for.

use std::sync::Arc;

use davit_api::fields::{Fields, Path};
use davit_api::marks::{self, Owner};
use davit_api::plan::{DeleteOptions, OwnOptions};
use davit_api::query::Filter;
use davit_api::{Effect, Kind, ReadError, Target};
use serde_json::Value;

use super::compare::satisfies;
use super::send::{Found, Step};
use super::{Applier, Halt, Mode, Run};
use crate::cache::interest::hash;
use crate::{ApiError, Object, Request};

/// An apply that holds only if this field of the object's metadata has this value.
fn apply_if(path: &str, object: &mut Value, field: &str, value: &str) -> Request {
    object["metadata"][field] = value.into();
    let request = Request::apply(path, object);
    object["metadata"].as_object_mut().and_then(|metadata| metadata.remove(field));
    request
}

impl Applier {
    /// A key's children among these kinds.
    pub async fn children(&self, owner: &Owner, kinds: &[Kind]) -> Result<Vec<(Target, Arc<Object>)>, ReadError> {
        let mut children = Vec::new();
        if kinds.is_empty() {
            return Ok(children);
        }
        let filter =
            Filter { conditions: [(Path::label(marks::OWNER), [owner.id()].into())].into(), ..Filter::default() };
        for kind in kinds {
            for watch in self.view.watches_of(&self.policy, kind, None)? {
                match watch.settled().await {
                    Err(ReadError::NotServed(_)) => continue,
                    settled => settled?,
                }
                let labelled = watch.list(&filter).into_iter().map(|object| (object.target(kind), object));
                children.extend(labelled.filter(|(target, object)| owner.made(target, &object.json)));
            }
        }
        Ok(children)
    }
}

impl Run<'_> {
    pub(super) async fn own(
        &mut self,
        target: &Target,
        object: &Value,
        options: &OwnOptions,
        identity: u64,
    ) -> Result<(), Halt> {
        let mut found = self.find(target).await?;
        let parent = self.job.subject.filter(|_| options.owner_reference);
        // Most calls ask again for a child that nobody has touched, which then needs no comparing.
        let state = |found: &Found<'_>| {
            let child = found.object.as_ref().filter(|child| child.version != 0)?;
            Some(hash(&(&child.uid, child.version, parent.map(|parent| &parent.uid))))
        };
        if state(&found).is_some_and(|state| self.memory.is_settled(identity, state)) {
            return Ok(());
        }
        let mut wanted = object.clone();
        if let Some(parent) = parent {
            self.job.owner.add_reference(&parent.uid, target, &mut wanted);
        }
        self.job.owner.mark(&mut wanted);
        let is_new = found.object.is_none() && self.create_child(&mut found, &mut wanted, parent, identity).await?;
        if !is_new {
            self.update_child(&mut found, &mut wanted, identity).await?;
        }
        if let Some(state) = state(&found).filter(|_| self.applier.mode == Mode::Enforce) {
            self.memory.settle(identity, state);
        }
        Ok(())
    }

    /// Gives false if the child turns out to exist, and is now in `found`.
    async fn create_child(
        &mut self,
        found: &mut Found<'_>,
        wanted: &mut Value,
        parent: Option<&Object>,
        identity: u64,
    ) -> Result<bool, Halt> {
        // The garbage collector is taking this owner's children away, and would take a new one too.
        if parent.is_some_and(|parent| parent.finalizers().iter().any(|name| name == "foregroundDeletion")) {
            return Ok(true);
        }
        // No object has this version, so the apply can only create.
        let request = apply_if(&found.path, wanted, "resourceVersion", "1");
        match self.send(found, Step { verb: "create", request, identity, destroys: false }).await {
            Err(Halt::Failed(error @ ApiError { code: 409, .. })) => {
                self.refresh(found).await?;
                found.object.as_ref().ok_or(error)?;
                Ok(false)
            }
            sent => {
                sent?;
                self.remember(found, wanted, identity);
                Ok(true)
            }
        }
    }

    async fn update_child(&mut self, found: &mut Found<'_>, wanted: &mut Value, identity: u64) -> Result<(), Halt> {
        let Some(live) = found.object.clone() else { return Ok(()) };
        if !self.job.owner.may_update(found.target, &live.json) {
            self.job.reader.follow(&found.watch, found.target, Some(&Fields::identity()), Some(live.version));
            let advice = "it exists, and this key did not make it; delete it, or use another name";
            return Err(ApiError::new(409, advice).into());
        }
        // The mark holds a hash of what was asked for.
        let mark = wanted["metadata"]["annotations"][marks::OWNERSHIP].as_str();
        let is_same_wish = Path::annotation(marks::OWNERSHIP).values(&live.json).first().map(AsRef::as_ref) == mark;
        if live.is_terminating()
            || (is_same_wish && (self.is_as_left(found, wanted, identity) || satisfies(&live.value(), wanted)))
        {
            return Ok(());
        }
        let request = apply_if(&found.path, wanted, "uid", &live.uid);
        self.send(found, Step { verb: "apply", request, identity, destroys: false }).await?;
        self.remember(found, wanted, identity);
        Ok(())
    }

    pub(super) async fn prune(&mut self) {
        let children = match self.applier.children(self.job.owner, self.job.prune).await {
            Ok(children) => children,
            Err(error) => {
                self.goes_on("prune", None, Err(error.into()), false);
                return;
            }
        };
        let is_retained = self.job.plan.retainer();
        for (target, object) in children {
            let options = DeleteOptions { uid: Some(object.uid.to_string()), ..DeleteOptions::default() };
            let may_delete = || {
                self.applier
                    .policy
                    .check_effect(&Effect::Delete { target: target.clone(), options: options.clone() })
                    .is_ok()
            };
            if is_retained(&target) || !may_delete() {
                continue;
            }
            let result = self.delete(&target, &options, hash(&target)).await;
            if !self.goes_on("prune", Some(&target), result, true) {
                return;
            }
        }
    }
}
