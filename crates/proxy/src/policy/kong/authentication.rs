//! `key-auth`, `basic-auth` and `jwt`. All that are set must pass, unless they name an `anonymous`
//! consumer; then any one does.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA256, digest};
use http::Method;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use tombolo_model::Str;
use tombolo_model::kong::CredentialKind;
use tombolo_model::kong::builtin::{BasicAuth, Jwt, KeyAuth};

use super::{Client, Consumers, IDENTITY_HEADERS, arguments, jwt, refusal, transformers};
use crate::message::{Reason, Reply, Request};
use crate::policy::authentication::basic_credentials;
use crate::policy::{Visit, headers};

pub(super) fn by_key(
    config: &KeyAuth,
    visit: &mut Visit<'_>,
    client: &mut Option<Client>,
) -> Result<(), Reply> {
    if !config.run_on_preflight && visit.request.head.line.method == Method::OPTIONS {
        return Ok(());
    }
    authenticate(&config.anonymous, visit, client, |request, consumers| {
        let refuse = |message| unauthorized(message, &challenge("Key", config.realm.as_ref()));
        let (name, keys) = config
            .key_names
            .iter()
            .map(|name| (name, presented_keys(config, name, request)))
            .find(|(_, keys)| !keys.is_empty())
            .ok_or_else(|| refuse("No API key found in request"))?;
        let [key] = &keys[..] else {
            return Err(refuse("Duplicate API key found"));
        };
        if config.hide_credentials {
            request.head.remove(name.as_str());
            transformers::edit_query(request, |pairs| pairs.retain(|pair| pair.name != **name))?;
        }
        match &key[..] {
            [] => Err(refuse("No API key found in request")),
            key => consumers
                .find(Some(CredentialKind::KeyAuth), key)
                .ok_or_else(|| refuse("Unauthorized")),
        }
    })
}

fn presented_keys(config: &KeyAuth, name: &str, request: &Request) -> Vec<Vec<u8>> {
    let mut keys = Vec::new();
    if config.key_in_header {
        keys.extend(request.head.get_all(name).map(<[u8]>::to_vec));
    }
    if config.key_in_query && keys.is_empty() {
        keys.extend(arguments(request, name).into_iter().map(String::into_bytes));
    }
    keys
}

pub(super) fn by_password(
    config: &BasicAuth,
    visit: &mut Visit<'_>,
    client: &mut Option<Client>,
) -> Result<(), Reply> {
    authenticate(&config.anonymous, visit, client, |request, consumers| {
        let presented = basic_credentials(&request.head);
        if config.hide_credentials {
            request.head.remove(AUTHORIZATION);
        }
        let found = presented.and_then(|(name, password)| {
            let client = consumers.find(Some(CredentialKind::BasicAuth), name.as_bytes())?;
            let [ours, theirs] = [
                client.credential()?.field("password")?.as_bytes(),
                &password,
            ]
            .map(|it| digest(&SHA256, it));
            verify_slices_are_equal(ours.as_ref(), theirs.as_ref())
                .is_ok()
                .then_some(client)
        });
        found.ok_or_else(|| unauthorized("Unauthorized", &challenge("Basic", Some(&config.realm))))
    })
}

pub(super) fn by_token(
    config: &Jwt,
    visit: &mut Visit<'_>,
    client: &mut Option<Client>,
) -> Result<(), Reply> {
    if !config.run_on_preflight && visit.request.head.line.method == Method::OPTIONS {
        return Ok(());
    }
    authenticate(&config.anonymous, visit, client, |request, consumers| {
        jwt::identify(config, request, consumers)
    })
}

fn authenticate(
    anonymous: &Option<Str>,
    visit: &mut Visit<'_>,
    client: &mut Option<Client>,
    identify: impl FnOnce(&mut Request, &Consumers) -> Result<Client, Reply>,
) -> Result<(), Reply> {
    if anonymous.is_some() && client.as_ref().is_some_and(|it| it.credential().is_some()) {
        return Ok(());
    }
    let consumers = visit.resources.shared.consumers.load();
    let found = match (identify(visit.request, &consumers), anonymous) {
        (Err(_), Some(name)) => consumers.find(None, name.as_bytes()).ok_or_else(|| {
            Reason::FailedClosed.with("the plugin's anonymous consumer does not exist")
        })?,
        (outcome, _) => outcome?,
    };
    if let Some(why) = &found.consumer.failure {
        return Err(Reason::FailedClosed.with(why).into());
    }
    tell_backend(&found, visit.request);
    *client = Some(found);
    Ok(())
}

fn tell_backend(client: &Client, request: &mut Request) {
    let consumer = &client.consumer;
    // An API key is a secret, and the others are names.
    let identifier = client.credential().and_then(|it| match it.kind {
        CredentialKind::KeyAuth => Some(&it.id),
        _ => it.key(),
    });
    let values = [
        Some(consumer.id.as_str()),
        consumer.username.as_deref(),
        consumer.custom_id.as_deref(),
        identifier.map(Str::as_str),
        client.credential().is_none().then_some("true"),
    ];
    for (name, value) in IDENTITY_HEADERS.iter().zip(values) {
        match value.and_then(headers::value_of) {
            Some(value) => request.head.set(name.clone(), value),
            None => _ = request.head.remove(name),
        }
    }
}

pub(super) fn challenge(scheme: &str, realm: Option<&Str>) -> String {
    realm.map_or(scheme.to_owned(), |realm| {
        format!("{scheme} realm=\"{realm}\"")
    })
}

pub(super) fn unauthorized(message: &str, challenge: &str) -> Reply {
    let mut reply = refusal(Reason::Unauthenticated, 401, message);
    reply
        .headers
        .extend(headers::value_of(challenge).map(|it| (WWW_AUTHENTICATE, it)));
    reply
}
