//! The OCI distribution protocol, for one repository.
//!
//! `oci-client` supplies only the document types. Its client reads manifests of any size, follows
//! redirects and token services into plain HTTP, and cannot use Docker's identity tokens.

use bytes::Bytes;
use oci_client::manifest::{self, ImageIndexEntry, OciImageIndex};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, header};
use url::Url;

use crate::{
    Digest, Error, OciReference, Progress,
    credentials::{Credential, Keyring},
    reference::DOCKER_HUB,
    transport::{self, PlainHttp, authority},
};

/// The size that the distribution specification asks every client to accept.
pub(crate) const MAX_MANIFEST_SIZE: u64 = 4 << 20;
const MAX_REFERRER_PAGES: usize = 10;
const MANIFEST_TYPES: [&str; 4] = [
    manifest::OCI_IMAGE_MEDIA_TYPE,
    manifest::OCI_IMAGE_INDEX_MEDIA_TYPE,
    manifest::IMAGE_MANIFEST_MEDIA_TYPE,
    manifest::IMAGE_MANIFEST_LIST_MEDIA_TYPE,
];

pub(crate) struct Registry<'a> {
    reference: &'a OciReference,
    /// `SCHEME://HOST/v2/REPOSITORY/`
    base: Url,
    plain_http: PlainHttp,
    ca_bundles: Vec<&'a [u8]>,
    /// Made at first need: a module that is cached costs no TLS set-up.
    client: Option<Client>,
    keyring: Keyring<'a>,
    actions: &'static str,
    authorization: Option<Credential>,
}

impl<'a> Registry<'a> {
    /// `actions` is `pull` or `pull,push`.
    pub fn new(
        reference: &'a OciReference,
        actions: &'static str,
        keyring: Keyring<'a>,
        ca_bundles: Vec<&'a [u8]>,
        plain_http: &[String],
    ) -> Result<Self, Error> {
        let host = if reference.registry == DOCKER_HUB { "registry-1.docker.io" } else { &reference.registry };
        let base = Url::parse(&format!("https://{host}/v2/{}/", reference.repository))
            .map_err(|_| Error::NotFound(reference.to_string()))?;
        let plain_http = PlainHttp::new(&base, plain_http);
        Ok(Self { reference, base, plain_http, ca_bundles, client: None, keyring, actions, authorization: None })
    }

    /// A manifest by tag, or by digest and then checked against it.
    pub async fn manifest(&mut self, name: &str) -> Result<Bytes, Error> {
        let accept = |request: RequestBuilder| request.header(header::ACCEPT, MANIFEST_TYPES.join(", "));
        let response = self.send(Method::GET, &format!("manifests/{name}"), accept).await?;
        let body = transport::read_body(self.found(response).await?, MAX_MANIFEST_SIZE, None).await?;
        let bytes = body.ok_or_else(|| Error::NotAModule {
            reference: self.reference.to_string(),
            problem: "its manifest is larger than 4 MiB".into(),
        })?;
        match Digest::parse(name).filter(|_| name.contains(':')) {
            Some(expected) => checked(bytes, expected).await,
            None => Ok(bytes),
        }
    }

    pub async fn blob(&mut self, digest: Digest, limit: u64, progress: Option<&Progress>) -> Result<Bytes, Error> {
        let response = self.send(Method::GET, &format!("blobs/{digest}"), |request| request).await?;
        let body = transport::read_body(self.found(response).await?, limit, progress).await?;
        checked(body.ok_or(Error::TooLarge { limit })?, digest).await
    }

    /// What the referrers API lists, which is nothing where the registry lacks it.
    pub async fn referrers(&mut self, subject: Digest) -> Result<Vec<ImageIndexEntry>, Error> {
        let mut entries = Vec::new();
        let mut page = format!("referrers/{subject}");
        for _ in 0..MAX_REFERRER_PAGES {
            let response = match self.send(Method::GET, &page, |request| request).await {
                // Some registries answer 401 on every path that they do not know.
                Err(Error::Transport(transport::Error::Denied(_) | transport::Error::NoCredentials(_))) => break,
                other => other?,
            };
            if !response.status().is_success() {
                let lacks_api = response.status() == StatusCode::NOT_IMPLEMENTED;
                let error = transport::Error::from_response(response).await;
                return if error.is_transient() && !lacks_api { Err(error.into()) } else { Ok(entries) };
            }
            let next = next_page(&response);
            let body = transport::read_body(response, MAX_MANIFEST_SIZE, None).await?.unwrap_or_default();
            entries
                .extend(serde_json::from_slice::<OciImageIndex>(&body).into_iter().flat_map(|index| index.manifests));
            let Some(next) = next else { break };
            page = next.into();
        }
        Ok(entries)
    }

    /// Sends a request to a path under the repository, or to a URL that the registry gave, and logs in if asked to.
    pub async fn send(
        &mut self,
        method: Method,
        target: &str,
        build: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Error> {
        let mut response = match self.send_once(&method, target, &build).await {
            // As Docker does, try TLS first even where plain HTTP is allowed. A bad certificate is final.
            Err(transport::Error::PlainHttp(_) | transport::Error::Unreachable { .. }) if self.fall_back() => {
                self.send_once(&method, target, &build).await?
            }
            other => other?,
        };
        // A challenge from wherever a redirect led must not be answered with this registry's credentials.
        if response.status() != StatusCode::UNAUTHORIZED || response.url().origin() != self.base.origin() {
            return Ok(response);
        }
        let token_service = self.token_service(&response)?;
        let credentials = self.keyring.lookup(&self.reference.name()).await?;
        // Anonymous comes last: a stale login should not hide a public module.
        for credential in credentials.iter().map(Some).chain([None]) {
            self.authorization = match (&token_service, credential) {
                (None, _) | (_, Some(Credential::RegistryToken(_))) => credential.cloned(),
                (Some(service), _) => self.token(service, credential).await?,
            };
            if self.authorization.is_some() {
                response = self.send_once(&method, target, &build).await?;
                if !matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
                    return Ok(response);
                }
            }
        }
        Err(refused(self.reference.registry.clone(), &credentials).into())
    }

    fn fall_back(&mut self) -> bool {
        self.base.scheme() == "https" && self.plain_http.allows(&self.base) && self.base.set_scheme("http").is_ok()
    }

    async fn send_once(
        &mut self,
        method: &Method,
        target: &str,
        build: &impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, transport::Error> {
        let url = self.base.join(target).map_err(|_| self.protocol("it gave a location that is not a URL"))?;
        let request = build(self.request(method.clone(), &url)?);
        let authorization = self.authorization.as_ref().filter(|_| url.origin() == self.base.origin());
        transport::send(authorize(request, authorization), &url).await
    }

    fn request(&mut self, method: Method, url: &Url) -> Result<RequestBuilder, transport::Error> {
        self.plain_http.check(url)?;
        let client = match &mut self.client {
            Some(client) => client,
            empty => empty.insert(self.plain_http.client(&self.ca_bundles)?),
        };
        Ok(client.request(method, url.clone()))
    }

    /// The token service that a 401 points to, or none if the registry takes passwords itself.
    fn token_service(&self, response: &Response) -> Result<Option<TokenService>, transport::Error> {
        let headers = response.headers().get_all(header::WWW_AUTHENTICATE).iter();
        let mut challenges =
            headers.filter_map(|value| http_auth::parse_challenges(value.to_str().ok()?).ok()).flatten();
        let Some(bearer) = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(None);
        };
        let parameter = |name: &str| {
            bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_unescaped())
        };
        let realm = parameter("realm").and_then(|realm| self.base.join(&realm).ok());
        let realm = realm.ok_or_else(|| self.protocol("its challenge names no token service"))?;
        Ok(Some(TokenService { realm, service: parameter("service") }))
    }

    /// A bearer token, or none if the service refuses the credential.
    async fn token(
        &mut self,
        from: &TokenService,
        credential: Option<&Credential>,
    ) -> Result<Option<Credential>, transport::Error> {
        let scope = format!("repository:{}:{}", self.reference.repository, self.actions);
        let mut fields = vec![("scope", scope.as_str())];
        fields.extend(from.service.as_deref().map(|service| ("service", service)));
        let mut url = from.realm.clone();
        let request = if let Some(Credential::IdentityToken(token)) = credential {
            fields.extend([("grant_type", "refresh_token"), ("client_id", "davit"), ("refresh_token", token)]);
            let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
            self.request(Method::POST, &url)?
                .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
                .body(form)
        } else {
            url.query_pairs_mut().extend_pairs(fields);
            authorize(self.request(Method::GET, &url)?, credential)
        };
        let response = transport::send(request, &url).await?;
        if !response.status().is_success() {
            let error = transport::Error::from_response(response).await;
            return if error.is_transient() { Err(error) } else { Ok(None) };
        }
        let body = transport::read_body(response, 1 << 20, None).await?.unwrap_or_default();
        let answer: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        let token = ["token", "access_token"].iter().find_map(|key| answer[key].as_str().filter(|t| !t.is_empty()));
        let token = token.ok_or_else(|| self.protocol("its token service gave no token"))?;
        Ok(Some(Credential::RegistryToken(token.to_owned())))
    }

    async fn found(&self, response: Response) -> Result<Response, Error> {
        match response.status() {
            StatusCode::NOT_FOUND => Err(Error::NotFound(self.reference.to_string())),
            _ => Ok(succeeded(response).await?),
        }
    }

    pub fn protocol(&self, problem: &'static str) -> transport::Error {
        transport::Error::Protocol { host: authority(&self.base), problem }
    }
}

struct TokenService {
    realm: Url,
    service: Option<String>,
}

pub(crate) fn authorize(request: RequestBuilder, credential: Option<&Credential>) -> RequestBuilder {
    match credential {
        Some(Credential::Password { user, password }) => request.basic_auth(user, Some(password)),
        Some(Credential::RegistryToken(token)) => request.bearer_auth(token),
        Some(Credential::IdentityToken(_)) | None => request,
    }
}

pub(crate) fn refused(host: String, tried: &[Credential]) -> transport::Error {
    if tried.is_empty() { transport::Error::NoCredentials(host) } else { transport::Error::Denied(host) }
}

pub(crate) async fn succeeded(response: Response) -> Result<Response, transport::Error> {
    if response.status().is_success() { Ok(response) } else { Err(transport::Error::from_response(response).await) }
}

async fn checked(bytes: Bytes, expected: Digest) -> Result<Bytes, Error> {
    let found = Digest::of_large(&bytes).await;
    if found == expected { Ok(bytes) } else { Err(Error::Tampered { expected, found }) }
}

fn next_page(response: &Response) -> Option<Url> {
    let link = response.headers().get(header::LINK)?.to_str().ok()?;
    let (target, _) = link.trim_start().strip_prefix('<')?.split_once('>')?;
    response.url().join(target).ok()
}
