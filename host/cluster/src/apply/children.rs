//! Owning children, and pruning those that a key no longer asks for.

use std::collections::HashSet;
use std::sync::Arc;

use davit_api::fields::Path;
use davit_api::marks::{self, Owner, Ownership};
use davit_api::plan::{DeleteOptions, OwnOptions};
use davit_api::query::Filter;
use davit_api::{Effect, Kind, ReadError, Target};
use serde_json::{Value, json};

use super::compare::satisfies;
use super::send::Step;
use super::{Applier, Halt, Run};
use crate::cache::interest::hash;
use crate::{ApiError, Object, Request};

fn is_marked_for(id: &str, target: &Target, object: &Object) -> bool {
    Ownership::of(target, &object.json).is_some_and(|ownership| ownership.owner().id() == id)
}

impl Applier {
    /// A key's children among these kinds.
    pub async fn children(&self, owner: &Owner, kinds: &[Kind]) -> Result<Vec<(Target, Arc<Object>)>, ReadError> {
        let mut children = Vec::new();
        if kinds.is_empty() {
            return Ok(children);
        }
        let id = owner.id();
        let filter = Filter { conditions: [(Path::label(marks::OWNER), vec![id.clone()])].into(), ..Filter::default() };
        for kind in kinds {
            for watch in self.view.watches_of(&self.policy, kind, None)? {
                match watch.settled().await {
                    Err(ReadError::NotServed(_)) => continue,
                    settled => settled?,
                }
                let labelled = watch.list(&filter).into_iter().map(|object| (object.target(kind), object));
                children.extend(labelled.filter(|(target, object)| is_marked_for(&id, target, object)));
            }
        }
        Ok(children)
    }
}

impl Run<'_> {
    /// Kubernetes allows an owner only in the child's own namespace, or in none.
    fn refer_to_subject(&self, target: &Target, child: &mut Value) {
        let Some((subject, owner)) = self.job.subject.zip(self.job.owner.key.target()) else { return };
        if owner.namespace.is_some() && owner.namespace != target.namespace {
            return;
        }
        let mut references = child["metadata"]["ownerReferences"].as_array().cloned().unwrap_or_default();
        references.retain(|reference| reference["uid"] != *subject.uid);
        let controller = references.iter().all(|reference| reference["controller"] != true);
        references.push(json!({"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": subject.uid, "controller": controller}));
        child["metadata"]["ownerReferences"] = references.into();
    }

    pub(super) async fn own(
        &mut self,
        target: &Target,
        object: &Value,
        options: &OwnOptions,
        identity: u64,
    ) -> Result<(), Halt> {
        let mut wanted = object.clone();
        if options.owner_reference {
            self.refer_to_subject(target, &mut wanted);
        }
        self.job.owner.mark(&mut wanted);
        let mut found = self.find(target).await?;
        let step = |verb, path: &str, field: &str, value: &str| {
            let mut body = wanted.clone();
            body["metadata"][field] = value.into();
            Step { verb, request: Request::apply(path, &body), identity, destroys: false }
        };
        if found.object.is_none() {
            // The garbage collector is taking this owner's children away, and would take a new one too.
            if options.owner_reference
                && self
                    .job
                    .subject
                    .is_some_and(|subject| subject.finalizers().iter().any(|name| name == "foregroundDeletion"))
            {
                return Ok(());
            }
            // No object has this version, so the apply can only create.
            let create = step("create", &found.path, "resourceVersion", "1");
            match self.send(&mut found, create).await {
                Err(Halt::Failed(error @ ApiError { code: 409, .. })) => {
                    self.refresh(&mut found).await?;
                    found.object.as_ref().ok_or(error)?;
                }
                sent => return sent.map(|()| self.remember(&found, &wanted, identity)),
            }
        }
        let Some(live) = found.object.clone() else { return Ok(()) };
        let id = self.job.owner.id();
        // Either mark will do here, so that the other can be repaired.
        let is_labelled = Path::label(marks::OWNER).values(&live.json).first().is_some_and(|label| *label == id);
        if !is_labelled && !is_marked_for(&id, target, &live) {
            self.job.reader.follow(
                &found.watch,
                target,
                Some(&davit_api::fields::Fields::identity()),
                Some(live.version),
            );
            return Err(
                ApiError::new(409, "it exists, and this key did not make it; delete it, or use another name").into()
            );
        }
        let ownership = |object: &Value| object["metadata"]["annotations"][marks::OWNERSHIP].clone();
        let current = live.value();
        let is_as_left = || ownership(&current) == ownership(&wanted) && self.is_as_left(&found, &wanted, identity);
        if live.is_terminating() || satisfies(&current, &wanted) || is_as_left() {
            return Ok(());
        }
        let update = step("apply", &found.path, "uid", &live.uid);
        self.send(&mut found, update).await?;
        self.remember(&found, &wanted, identity);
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
        let name = |target: &Target| {
            (target.kind().group().to_owned(), target.kind.clone(), target.namespace.clone(), target.name.clone())
        };
        let (mut owned, mut kept) = (HashSet::new(), Vec::new());
        for effect in &self.job.plan.effects {
            match effect {
                Effect::Own { target, .. } => drop(owned.insert(name(target))),
                Effect::Keep(children) => kept.push(children),
                _ => {}
            }
        }
        for (target, object) in children {
            let options = DeleteOptions { uid: Some(object.uid.to_string()), ..DeleteOptions::default() };
            let may_delete = || {
                self.applier
                    .policy
                    .check_effect(&Effect::Delete { target: target.clone(), options: options.clone() })
                    .is_ok()
            };
            if owned.contains(&name(&target)) || kept.iter().any(|children| children.covers(&target)) || !may_delete() {
                continue;
            }
            let result = self.delete(&target, &options, hash(&target)).await;
            if !self.goes_on("prune", Some(&target), result, true) {
                return;
            }
        }
    }
}
