//! Blocking HTTP, which also works from inside an asynchronous test.

use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use reqwest::{ClientBuilder, RequestBuilder};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());

/// For servers that a test runs in the background.
pub fn runtime() -> &'static Runtime {
    &RUNTIME
}

#[derive(Debug, Clone)]
pub struct Reply {
    /// The HTTP status, or 0 when there was no answer; `text` then says why.
    pub code: u16,
    pub text: String,
    /// The `Warning` headers.
    pub warnings: Vec<String>,
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// The body, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    /// The message of a Kubernetes `Status`, or else the whole body.
    pub fn message(&self) -> String {
        self.json()["message"].as_str().unwrap_or(&self.text).to_owned()
    }

    pub fn into_result(self) -> Result<Value, Self> {
        if self.is_success() { Ok(self.json()) } else { Err(self) }
    }

    /// Asserts success, and gives the body.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.is_success(), "the request failed with {}: {}", self.code, self.message());
        self.json()
    }
}

/// A client that uses no proxy and trusts no authority yet.
pub fn client() -> ClientBuilder {
    // Fails only when it is already installed.
    #[allow(deprecated, reason = "ring is the workspace's one crypto provider")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(90))
}

/// A client that trusts the authorities in this PEM bundle.
pub fn client_trusting(bundle: &str) -> ClientBuilder {
    client().tls_certs_only(reqwest::Certificate::from_pem_bundle(bundle.as_bytes()).unwrap())
}

pub fn get(url: &str) -> Reply {
    send(client().build().unwrap().get(url))
}

pub fn send(request: RequestBuilder) -> Reply {
    let (sender, receiver) = mpsc::channel();
    RUNTIME.spawn(async move { sender.send(exchange(request).await) });
    receiver.recv().unwrap().unwrap_or_else(|error| Reply { code: 0, text: format!("{error:?}"), warnings: vec![] })
}

async fn exchange(request: RequestBuilder) -> reqwest::Result<Reply> {
    let response = request.send().await?;
    let warnings = response.headers().get_all("warning").iter();
    let warnings = warnings.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned()).collect();
    Ok(Reply { code: response.status().as_u16(), warnings, text: response.text().await? })
}
