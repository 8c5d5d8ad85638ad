//! Follows one resource for ever.

use std::fmt;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject};
use kube::core::DynamicResourceScope;
use kube::runtime::watcher::{self, Event as Raw};
use kube::{Api, Client, Resource};
use tokio::time::{sleep, timeout};
use tombolo_api::Kind;
use tracing::{info, warn};

use crate::tolerant::Tolerant;
use crate::{Backoff, describe, status_code};

/// Whole objects exist only a page at a time.
const PAGE_SIZE: u32 = 250;
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
/// After this many failures in a row the resource version is given up, as one from a restored etcd
/// never works again.
const FAILURES_BEFORE_RELIST: u32 = 8;
/// A starting API server can deny a resource for a moment, so one that we have seen must stay
/// missing this long.
const MISSES_BEFORE_EMPTY: u32 = 5;
const NOT_IN_NAMESPACE: &str = "metadata.namespace!=";

/// What to follow.
#[derive(Clone, Debug)]
pub struct Query {
    /// The same resource in each version that we can read, best first.
    pub versions: Vec<ApiResource>,
    /// Unset means all.
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub fields: Option<String>,
    /// Leaving them out halves the cost of reading an object.
    pub with_managed_fields: bool,
    /// Whether an [`Event::Listing`] comes before each list. That takes one more call.
    pub with_version: bool,
}

/// What [`follow`] reports. `T` is what its caller makes of an object.
#[derive(Debug)]
pub enum Event<T> {
    /// The list that follows has every change up to this resource version.
    Listing(u64),
    /// Every object there is. It replaces all that came before.
    Listed(Vec<T>),
    /// The resource is no longer served. That leaves no objects, though they may return with it.
    Withdrawn,
    Applied(T),
    Deleted(T),
    /// The resource cannot be read. What came before still stands.
    Failed(ReadError),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ReadError {
    #[error("the cluster does not serve it")]
    Missing,
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Other(String),
}

/// Lists and watches until `send` returns false.
///
/// `convert` gets each object as it arrives, with the version that served it. A resource that is
/// missing or forbidden is logged once, and picked up when that changes.
pub async fn follow<T, Sent: Future<Output = bool>>(
    client: Client,
    query: Query,
    convert: impl Fn(DynamicObject, &ApiResource) -> T,
    send: impl Fn(Event<T>) -> Sent,
) {
    let mut follower = Follower {
        backoff: Backoff::new(Duration::from_millis(250), Duration::from_secs(10)),
        failure: None,
        has_listed: false,
        client,
        query: &query,
        convert,
        send,
    };
    follower.run().await;
}

struct Follower<'a, C, S> {
    client: Client,
    query: &'a Query,
    convert: C,
    send: S,
    backoff: Backoff,
    /// The failure that was last logged.
    failure: Option<ReadError>,
    has_listed: bool,
}

impl<T, C, S, Sent> Follower<'_, C, S>
where
    C: Fn(DynamicObject, &ApiResource) -> T,
    S: Fn(Event<T>) -> Sent,
    Sent: Future<Output = bool>,
{
    /// Returns only when nobody listens.
    async fn run(&mut self) -> Option<()> {
        let mut misses = 0;
        loop {
            let mut failure = ReadError::Missing;
            for version in &self.query.versions {
                failure = self.stream(version).await?;
                // The API server checks permission first, also for a kind that it does not have.
                if matches!(failure, ReadError::Forbidden(_)) && self.is_absent(version).await {
                    failure = ReadError::Missing;
                }
                if failure != ReadError::Missing {
                    break;
                }
            }
            misses = if failure == ReadError::Missing && self.failure == Some(ReadError::Missing) {
                misses + 1
            } else {
                0
            };
            if misses == MISSES_BEFORE_EMPTY && std::mem::take(&mut self.has_listed) {
                (self.send)(Event::Withdrawn).await.then_some(())?;
            }
            self.fail(failure).await?;
        }
    }

    /// Follows one version until that has to start again from a list.
    async fn stream(&mut self, version: &ApiResource) -> Option<ReadError> {
        let api: Api<Tolerant> = api(&self.client, self.query.namespace.as_deref(), version);
        let config = watcher::Config {
            label_selector: self.query.labels.clone(),
            field_selector: self.query.fields.clone(),
            ..watcher::Config::default().page_size(PAGE_SIZE)
        };
        let mut stream = watcher::watcher(api, config).boxed();
        let mut listing = Some(Vec::new());
        loop {
            let next = match &listing {
                Some(_) => timeout(PAGE_TIMEOUT, stream.next()).await.ok().flatten(),
                None => stream.next().await,
            };
            let event = match next {
                None => return Some(ReadError::Other("the list took too long".to_owned())),
                Some(Ok(Raw::Init)) => {
                    listing = Some(Vec::new());
                    if self.query.with_version
                        && let Some(present) =
                            present_version_of(&self.client, self.query, version).await
                    {
                        (self.send)(Event::Listing(present)).await.then_some(())?;
                    }
                    continue;
                }
                Some(Ok(Raw::InitApply(object))) => {
                    listing
                        .get_or_insert_default()
                        .push(self.convert(object, version));
                    continue;
                }
                Some(Ok(Raw::InitDone)) => Event::Listed(listing.take().unwrap_or_default()),
                Some(Ok(Raw::Apply(object))) => Event::Applied(self.convert(object, version)),
                Some(Ok(Raw::Delete(object))) => Event::Deleted(self.convert(object, version)),
                // The watcher lists again by itself.
                Some(Err(watcher::Error::WatchError(status))) if status.code == 410 => continue,
                Some(Err(error)) => match classify(&error) {
                    failure @ ReadError::Other(_)
                        if listing.is_none()
                            && self.backoff.failures() < FAILURES_BEFORE_RELIST =>
                    {
                        self.fail(failure).await?;
                        continue;
                    }
                    failure => return Some(failure),
                },
            };
            // Where only the watch is forbidden, each list succeeds, and must not end the backoff.
            if !matches!(
                (&event, &self.failure),
                (Event::Listed(_), Some(ReadError::Forbidden(_)))
            ) {
                self.backoff.reset();
                if self.failure.take().is_some() {
                    info!("reading {} now", self.query);
                }
            }
            self.has_listed = true;
            (self.send)(event).await.then_some(())?;
        }
    }

    /// Asks discovery, which everybody may read.
    async fn is_absent(&mut self, version: &ApiResource) -> bool {
        if version.group.is_empty() {
            return false;
        }
        let listing = self.client.list_api_group_resources(&version.api_version);
        match timeout(PAGE_TIMEOUT, listing)
            .await
            .map(crate::absent_is_none)
        {
            Ok(Ok(Some(served))) => served.resources.iter().all(|it| it.name != version.plural),
            Ok(Ok(None)) => true,
            Ok(Err(_)) | Err(_) => false,
        }
    }

    fn convert(&self, object: Tolerant, version: &ApiResource) -> T {
        (self.convert)(object.into_object(self.query.with_managed_fields), version)
    }

    async fn fail(&mut self, failure: ReadError) -> Option<()> {
        if self.failure.as_ref().map(std::mem::discriminant)
            != Some(std::mem::discriminant(&failure))
        {
            match failure {
                ReadError::Missing => info!("not reading {}: {failure}", self.query),
                _ => warn!("cannot read {}: {failure}", self.query),
            }
        }
        self.failure = Some(failure.clone());
        (self.send)(Event::Failed(failure)).await.then_some(())?;
        sleep(self.backoff.next_delay()).await;
        Some(())
    }
}

fn classify(error: &watcher::Error) -> ReadError {
    use watcher::Error::*;
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => {
            match status_code(error) {
                Some(404) => ReadError::Missing,
                Some(403) => ReadError::Forbidden(describe(error)),
                _ => ReadError::Other(describe(error)),
            }
        }
        WatchError(status) if status.code == 404 => ReadError::Missing,
        WatchError(status) if status.code == 403 => ReadError::Forbidden(status.message.clone()),
        _ => ReadError::Other(error.to_string()),
    }
}

/// The cluster's latest resource version, for this resource.
pub async fn present_version(client: &Client, query: &Query) -> Option<u64> {
    for version in &query.versions {
        if let Some(present) = present_version_of(client, query, version).await {
            return Some(present);
        }
    }
    None
}

async fn present_version_of(client: &Client, query: &Query, version: &ApiResource) -> Option<u64> {
    let api = dynamic_api(client, query.namespace.as_deref(), version);
    // No object has this name, so the list is empty.
    let none = kube::api::ListParams::default().fields("metadata.name=-");
    let list = timeout(PAGE_TIMEOUT, api.list_metadata(&none))
        .await
        .ok()?
        .ok()?;
    list.metadata.resource_version?.parse().ok()
}

/// The API of a resource, in one namespace or in all.
pub fn dynamic_api(
    client: &Client,
    namespace: Option<&str>,
    resource: &ApiResource,
) -> Api<DynamicObject> {
    api(client, namespace, resource)
}

fn api<K>(client: &Client, namespace: Option<&str>, resource: &ApiResource) -> Api<K>
where
    K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
{
    match namespace.filter(|namespace| !namespace.is_empty()) {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
        None => Api::all_with(client.clone(), resource),
    }
}

/// One version of a kind.
pub fn resource(kind: Kind, version: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(
        &kube::api::GroupVersionKind::gvk(kind.group(), version, kind.name()),
        kind.plural(),
    )
}

impl Query {
    /// Every object of a kind. For Secrets, that is those of one type.
    pub fn of(kind: Kind) -> Self {
        let secret_type = if kind == Kind::Secret {
            tombolo_api::keys::TLS_SECRET
        } else {
            "Opaque"
        };
        let versions = kind
            .versions()
            .iter()
            .map(|version| resource(kind, version))
            .collect();
        Self {
            fields: kind.is_secret().then(|| format!("type={secret_type}")),
            ..Self::new(versions)
        }
    }

    /// Leaves some namespaces to other queries.
    pub fn except_in<'a>(self, namespaces: impl IntoIterator<Item = &'a str>) -> Self {
        let terms = namespaces
            .into_iter()
            .map(|name| format!("{NOT_IN_NAMESPACE}{name}"));
        Self {
            fields: Some(
                self.fields
                    .into_iter()
                    .chain(terms)
                    .collect::<Vec<_>>()
                    .join(","),
            ),
            ..self
        }
    }

    /// Whether objects of this namespace can be among the results.
    pub fn covers(&self, namespace: &str) -> bool {
        let mut terms = self.fields.iter().flat_map(|fields| fields.split(','));
        self.namespace.as_ref().is_none_or(|only| only == namespace)
            && !terms.any(|term| term.strip_prefix(NOT_IN_NAMESPACE) == Some(namespace))
    }

    pub fn new(versions: Vec<ApiResource>) -> Self {
        Self {
            versions,
            namespace: None,
            labels: None,
            fields: None,
            with_managed_fields: true,
            with_version: false,
        }
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(resource) = self.versions.first() {
            f.write_str(format!("{}.{}", resource.plural, resource.group).trim_end_matches('.'))?;
        }
        self.fields
            .iter()
            .try_for_each(|fields| write!(f, " with {fields}"))?;
        self.namespace
            .iter()
            .try_for_each(|namespace| write!(f, " in {namespace}"))
    }
}
