//! The tokens of the `jwt` plugin, each of which names the credential that has signed it.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey};
use serde_json::{Map, Value, json};
use tombolo_model::kong::builtin::{Jwt, TimeClaim};
use tombolo_model::kong::{Credential, CredentialKind};

use super::authentication::{challenge, unauthorized};
use super::{Client, Consumers, arguments};
use crate::message::{Reply, Request, cookies};
use crate::policy::authentication::bearer_token;
use crate::upstream::unix_seconds;

pub(super) fn identify(
    config: &Jwt,
    request: &Request,
    consumers: &Consumers,
) -> Result<Client, Reply> {
    let challenge = challenge("Bearer", config.realm.as_ref());
    let refuse =
        |message: &str| unauthorized(message, &format!("{challenge} error=\"invalid_token\""));
    let tokens = presented(config, request);
    let token = match Vec::from_iter(&tokens)[..] {
        [] => return Err(unauthorized("Unauthorized", &challenge)),
        [token] => token,
        _ => return Err(refuse("Multiple tokens provided")),
    };
    let unverified = jsonwebtoken::dangerous::insecure_decode::<Value>(token)
        .map_err(|_| refuse("Bad token; invalid JSON"))?;
    let claims = unverified.claims;

    let name = config.key_claim_name.as_str();
    let header = json!(unverified.header);
    let key = match claims.get(name).or(header.get(name)).map(Value::as_str) {
        None => return Err(refuse(&format!("No mandatory '{name}' in claims"))),
        Some(None | Some("")) => return Err(refuse(&format!("Invalid '{name}' in claims"))),
        Some(Some(key)) => key,
    };
    let unknown = || refuse(&format!("No credentials found for given '{name}'"));
    let client = consumers
        .find(Some(CredentialKind::Jwt), key.as_bytes())
        .ok_or_else(unknown)?;
    let credential = client.credential().ok_or_else(unknown)?;
    verify(token, unverified.header.alg, credential, config).map_err(refuse)?;

    let faults = time_faults(config, &claims);
    if faults.is_empty() {
        return Ok(client);
    }
    let mut reply = refuse("the token's times do not hold");
    reply.body = Some(Value::Object(faults).to_string().into());
    Err(reply)
}

fn presented(config: &Jwt, request: &Request) -> BTreeSet<String> {
    let in_cookies = config
        .cookie_names
        .iter()
        .filter_map(|name| cookies::get(&request.head, name));
    let in_headers = config
        .header_names
        .iter()
        .filter_map(|name| bearer_token(&request.head, name.as_str()));
    let in_query = config
        .uri_param_names
        .iter()
        .flat_map(|name| arguments(request, name));
    let tokens = in_cookies
        .chain(in_headers)
        .map(|it| String::from_utf8_lossy(it).into_owned());
    tokens
        .chain(in_query)
        .filter(|token| !token.is_empty())
        .collect()
}

fn verify(
    token: &str,
    claimed: Algorithm,
    credential: &Credential,
    config: &Jwt,
) -> Result<(), &'static str> {
    let algorithm = credential
        .field("algorithm")
        .map_or("HS256", |it| it.trim());
    if algorithm.parse::<Algorithm>().ok() != Some(claimed) {
        return Err("Invalid algorithm");
    }
    let key = key_of(credential, claimed.family(), config).ok_or("Invalid key/secret")?;
    let (message, signature) = token.rsplit_once('.').unwrap_or_default();
    match jsonwebtoken::crypto::verify(signature, message.as_bytes(), &key, claimed) {
        Ok(true) => Ok(()),
        _ => Err("Invalid signature"),
    }
}

fn key_of(credential: &Credential, family: AlgorithmFamily, config: &Jwt) -> Option<DecodingKey> {
    let public = || credential.field("rsa_public_key").map(|it| it.as_bytes());
    match family {
        AlgorithmFamily::Hmac if config.secret_is_base64 => {
            let text = credential
                .field("secret")?
                .trim()
                .trim_end_matches('=')
                .replace('+', "-")
                .replace('/', "_");
            DecodingKey::from_secret(&URL_SAFE_NO_PAD.decode(text).ok()?).ok()
        }
        AlgorithmFamily::Hmac => {
            DecodingKey::from_secret(credential.field("secret")?.as_bytes()).ok()
        }
        AlgorithmFamily::Rsa => DecodingKey::from_rsa_pem(public()?).ok(),
        AlgorithmFamily::Ec => DecodingKey::from_ec_pem(public()?).ok(),
        _ => DecodingKey::from_ed_pem(public()?).ok(),
    }
}

/// What is wrong with each claim.
fn time_faults(config: &Jwt, claims: &Value) -> Map<String, Value> {
    let now = unix_seconds() as f64;
    let mut faults = Map::new();
    for claim in &config.claims_to_verify {
        let name = if *claim == TimeClaim::Exp {
            "exp"
        } else {
            "nbf"
        };
        let fault = match (claim, claims[name].as_f64()) {
            (_, None) => "must be a number",
            (TimeClaim::Exp, Some(time)) if time <= now => "token expired",
            (TimeClaim::Nbf, Some(time)) if time > now => "token not valid yet",
            _ => continue,
        };
        faults.insert(name.to_owned(), fault.into());
    }
    let latest = now + config.maximum_expiration as f64;
    if faults.is_empty()
        && config.maximum_expiration > 0
        && claims["exp"].as_f64().is_none_or(|it| it > latest)
    {
        faults.insert(
            "exp".to_owned(),
            "exceeds maximum allowed expiration".into(),
        );
    }
    faults
}
