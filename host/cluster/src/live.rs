//! Reads that go to the API server rather than the cache.

use std::ops::ControlFlow;

use davit_api::query::Filter;
use davit_api::{Kind, ReadError, Target, json};

use crate::{Cluster, Object, Request};

impl Cluster {
    /// A 404 says "not found" only while the kind itself is served.
    pub async fn get(&self, target: &Target) -> Result<Option<Object>, ReadError> {
        match self.send(Request::get(&self.path(target).await?)).await {
            Ok(body) => Ok(Some(Object::new(&target.kind(), &body))),
            Err(error) if error.is_object_missing() => Ok(None),
            Err(error) => Err(self.read_error(&target.kind(), error)),
        }
    }

    fn read_error(&self, kind: &Kind, error: crate::ApiError) -> ReadError {
        if error.code != 404 {
            return error.into();
        }
        self.forget(kind);
        ReadError::NotServed(format!("the cluster no longer serves {kind}"))
    }

    /// Visits the objects that pass the filter, a page at a time. In one namespace they come by name.
    pub async fn list(
        &self,
        kind: &Kind,
        filter: &Filter,
        mut visit: impl FnMut(Object) -> ControlFlow<()>,
    ) -> Result<(), ReadError> {
        let info = self.resolve(kind).await?;
        if filter.namespace.is_some() {
            info.check_namespace(filter.namespace.as_deref()).map_err(ReadError::Other)?;
        }
        let mut first = Request::get(&Self::collection_path(&info, filter.namespace.as_deref())).with("limit", "500");
        if !filter.selector.is_empty() {
            first = first.with("labelSelector", &filter.selector.to_string());
        }
        if let Some(selector) = field_selector(kind, filter) {
            first = first.with("fieldSelector", &selector);
        }
        let mut request = first.clone();
        loop {
            let page = self.send(request).await.map_err(|error| self.read_error(kind, error))?;
            let objects =
                json::elements(json::member(&page, "items").unwrap_or_default()).map(|item| Object::new(kind, item));
            if objects
                .filter(|object| filter.matches(object.namespace(), &object.json))
                .try_for_each(&mut visit)
                .is_break()
            {
                return Ok(());
            }
            let token =
                json::member(&page, "metadata").and_then(|metadata| json::member(metadata, "continue")).map(json::text);
            match token.filter(|token| !token.is_empty()) {
                Some(token) => request = first.clone().with("continue", &token),
                None => return Ok(()),
            }
        }
    }
}

/// A condition that the server can apply itself.
fn field_selector(kind: &Kind, filter: &Filter) -> Option<String> {
    filter.conditions.iter().find_map(|(path, values)| {
        let (value, path) = (values.first().filter(|_| values.len() == 1)?, path.to_string());
        let supported = path == "metadata.name" || (kind.is_core("Pod") && path == "spec.nodeName");
        supported.then(|| field_equals(&path, value))
    })
}

pub(crate) fn field_equals(path: &str, value: &str) -> String {
    format!("{path}={}", value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\="))
}
