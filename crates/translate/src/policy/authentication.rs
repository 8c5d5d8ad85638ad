//! A policy's methods of authentication, with their Secrets and key sets. No fault quotes a secret.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;
use tombolo_api::core::{ConfigMap, OpaqueSecret};
use tombolo_api::traffic_policy as api;
use tombolo_api::{Kind, Map, Str, syntax};
use tombolo_model::{ApiKey, Authentication, Basic, Jwt, KeySource, Oidc, Secret, passwords};

use super::{Reading, callouts, external, header, invalid, path, require, settable_header};
use crate::fault::Fault;
use crate::references::missing;

const INVALID_SECRET: &str = "InvalidSecret";
const INVALID_KEY_SET: &str = "InvalidKeySet";
const MIN_COOKIE_SECRET: usize = 16;

impl<'w> Reading<'_, 'w> {
    pub(super) fn method(
        &mut self,
        declared: &api::Method,
        field: &str,
    ) -> Result<Authentication, Fault> {
        let api::Method {
            basic,
            api_key,
            jwt,
            oidc,
            external,
        } = declared;
        let within = |name: &str| format!("{field}.{name}");
        Ok(match (basic, api_key, jwt, oidc, external) {
            (Some(it), None, None, None, None) => {
                Authentication::Basic(self.basic(it, &within("basic"))?)
            }
            (None, Some(it), None, None, None) => {
                Authentication::ApiKey(self.api_key(it, &within("apiKey"))?)
            }
            (None, None, Some(it), None, None) => {
                Authentication::Jwt(self.jwt(it, &within("jwt"))?)
            }
            (None, None, None, Some(it), None) => {
                Authentication::Oidc(self.oidc(it, &within("oidc"))?)
            }
            (None, None, None, None, Some(it)) => Authentication::External(external::of_policy(
                self.cx,
                self.id,
                it,
                &within("external"),
            )?),
            _ => {
                let why = "must have exactly one of basic, apiKey, jwt, oidc and external";
                return Err(invalid(why).at(field));
            }
        })
    }

    fn basic(&mut self, declared: &api::Basic, field: &str) -> Result<Basic, Fault> {
        let realm = declared.realm.as_deref().unwrap_or("Restricted");
        let is_quotable = syntax::is_header_value(realm) && !realm.contains(['"', '\\']);
        require(
            is_quotable,
            &format!("{field}.realm"),
            "may hold no quote, backslash or control character",
        )?;

        let name = &declared.secret_name;
        let field = format!("{field}.secretName");
        let (users, problems) = passwords::parse(self.entry(name, "auth", &field)?);
        let fault = |why: &str| self.bad_secret(name, why).at(&field);
        match (problems.first(), users.is_empty()) {
            (Some(problem), true) => return Err(fault(problem)),
            (None, true) => return Err(fault("it has no user")),
            (Some(problem), false) => {
                let fault = fault(&format!("{problem}, so that user cannot log in"));
                self.harmless.push(fault);
            }
            (None, false) => {}
        }
        Ok(Basic {
            realm: realm.into(),
            users: Secret::new(users),
        })
    }

    fn api_key(&mut self, declared: &api::ApiKey, field: &str) -> Result<ApiKey, Fault> {
        let header = key_header(declared, &format!("{field}.header"))?;
        let name = &declared.secret_name;
        let field = format!("{field}.secretName");
        let mut keys = BTreeMap::new();
        let mut holders = HashMap::new();
        for (client, key) in self.secret(name, &field)? {
            let key = trimmed(key);
            let why = if key.is_empty() || !syntax::is_header_value(key) {
                format!("the key of {client} is empty or has several lines, and is left out")
            } else if let Some(first) = holders.get(key) {
                format!("{client} has the key of {first}, and counts as that client")
            } else {
                holders.insert(key, client);
                keys.insert(client.clone(), key.into());
                continue;
            };
            if self.harmless.is_empty() {
                self.harmless.push(self.bad_secret(name, &why).at(&field));
            }
        }
        Ok(ApiKey {
            header,
            keys: Secret::new(keys),
        })
    }

    fn jwt(&mut self, declared: &api::Jwt, field: &str) -> Result<Jwt, Fault> {
        require(
            !declared.audiences.is_empty(),
            &format!("{field}.audiences"),
            "needs at least one",
        )?;
        let keys = match declared
            .jwks
            .as_ref()
            .map(|it| (&it.config_map_name, &it.url))
        {
            None => KeySource::Discovery(
                callouts::url(self.cx, self.id, &declared.issuer)
                    .map_err(|it| it.at(format_args!("{field}.issuer")))?,
            ),
            Some((None, Some(url))) => KeySource::Url(
                callouts::url(self.cx, self.id, url)
                    .map_err(|it| it.at(format_args!("{field}.jwks.url")))?,
            ),
            Some((Some(name), None)) => KeySource::Inline(
                self.key_set(name)
                    .map_err(|it| it.at(format_args!("{field}.jwks.configMapName")))?,
            ),
            Some(_) => {
                return Err(invalid("must have either configMapName or url")
                    .at(format_args!("{field}.jwks")));
            }
        };
        Ok(Jwt {
            issuer: declared.issuer.as_str().into(),
            audiences: declared.audiences.iter().map(Str::from).collect(),
            keys,
            claims_to_headers: claims_to_headers(&declared.claims_to_headers, field)?,
        })
    }

    fn key_set(&mut self, name: &str) -> Result<Str, Fault> {
        let id = self.id.sibling(Kind::ConfigMap, name);
        let map = self
            .cx
            .get::<ConfigMap>(&id)
            .ok_or_else(|| missing(self.cx, &id, INVALID_KEY_SET))?;
        let fault = |why: &str| Fault::new(INVALID_KEY_SET, format!("{id} {why}"));
        let text = map
            .data
            .get(ConfigMap::KEY_SET)
            .ok_or_else(|| fault("has no key jwks"))?;
        let text = trimmed(text);
        let set: Value = serde_json::from_str(text).map_err(|error| {
            fault(&format!(
                "has no JSON under jwks: see its line {}",
                error.line()
            ))
        })?;
        let is_public = |key: &Value| matches!(key["kty"].as_str(), Some("RSA" | "EC" | "OKP"));
        if !set["keys"]
            .as_array()
            .is_some_and(|keys| keys.iter().any(is_public))
        {
            return Err(fault(
                "has no RSA, EC or OKP key in the list keys of its jwks",
            ));
        }
        Ok(text.into())
    }

    fn oidc(&mut self, declared: &api::Oidc, field: &str) -> Result<Oidc, Fault> {
        let within = |name: &str| format!("{field}.{name}");
        let mut scopes: Vec<Str> = match &declared.scopes {
            Some(scopes) => scopes.iter().map(Str::from).collect(),
            None => vec!["profile".into(), "email".into()],
        };
        scopes.retain(|scope| scope != "openid");
        scopes.insert(0, "openid".into());
        let redirect_path = path(
            declared
                .redirect_path
                .as_deref()
                .unwrap_or("/oauth2/callback"),
            &within("redirectPath"),
        )?;
        let logout_path = path(
            declared.logout_path.as_deref().unwrap_or("/oauth2/logout"),
            &within("logoutPath"),
        )?;
        require(
            redirect_path != logout_path,
            &within("logoutPath"),
            "must differ from redirectPath",
        )?;

        let client_secret = self.entry(
            &declared.client_secret_name,
            "client-secret",
            &within("clientSecretName"),
        )?;
        let name = &declared.cookie_secret_name;
        let cookie_secret = self.entry(name, "cookie-secret", &within("cookieSecretName"))?;
        if cookie_secret.len() < MIN_COOKIE_SECRET {
            let why = format!(
                "it needs at least {MIN_COOKIE_SECRET} characters; make them with openssl rand -base64 32"
            );
            return Err(self.bad_secret(name, &why).at(within("cookieSecretName")));
        }
        Ok(Oidc {
            issuer: callouts::url(self.cx, self.id, &declared.issuer)
                .map_err(|it| it.at(within("issuer")))?,
            client_id: declared.client_id.as_str().into(),
            client_secret: Secret::new(client_secret.into()),
            cookie_secret: Secret::new(cookie_secret.into()),
            scopes,
            redirect_path,
            logout_path,
            claims_to_headers: claims_to_headers(&declared.claims_to_headers, field)?,
        })
    }

    fn secret(&mut self, name: &str, field: &str) -> Result<&'w Map, Fault> {
        let id = self.id.sibling(Kind::OpaqueSecret, name);
        match self.cx.get::<OpaqueSecret>(&id) {
            Some(secret) => Ok(&secret.entries),
            None => {
                let fault = missing(self.cx, &id, INVALID_SECRET);
                Err(fault
                    .map_message(|why| format!("{why}, or is not of the type Opaque"))
                    .at(field))
            }
        }
    }

    /// The entry of this key, or else the Secret's only one.
    fn entry(&mut self, name: &str, key: &str, field: &str) -> Result<&'w str, Fault> {
        let entries = self.secret(name, field)?;
        let only = entries.values().next().filter(|_| entries.len() == 1);
        match entries.get(key).or(only) {
            Some(text) => Ok(trimmed(text)),
            None => Err(self
                .bad_secret(name, &format!("it has no text under the key {key}"))
                .at(field)),
        }
    }

    fn bad_secret(&self, name: &str, why: &str) -> Fault {
        Fault::new(INVALID_SECRET, why).within(self.id.sibling(Kind::OpaqueSecret, name))
    }
}

fn key_header(declared: &api::ApiKey, field: &str) -> Result<Str, Fault> {
    header(declared.header.as_deref().unwrap_or("x-api-key"), field)
}

/// The headers in which a policy asks for keys, whatever else is wrong with it.
pub(super) fn key_headers(declared: &api::TrafficPolicy) -> Vec<Str> {
    let methods = declared.authentication.iter().flatten();
    methods
        .filter_map(|it| key_header(it.api_key.as_ref()?, "").ok())
        .collect()
}

pub(super) fn check_together(methods: &[Authentication]) -> Result<(), Fault> {
    let logins = methods
        .iter()
        .filter(|it| matches!(it, Authentication::Oidc(_)));
    require(
        logins.count() <= 1,
        "spec.authentication",
        "may have only one oidc, as a browser can be sent to only one",
    )
}

/// A Secret that was made from a file has what an editor put round its text.
fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim_end()
}

fn claims_to_headers(
    declared: &Option<BTreeMap<String, String>>,
    field: &str,
) -> Result<BTreeMap<Str, Str>, Fault> {
    let mut headers = BTreeMap::new();
    for (claim, name) in declared.iter().flatten() {
        headers.insert(
            claim.into(),
            settable_header(name, &format!("{field}.claimsToHeaders.{claim}"))?,
        );
    }
    Ok(headers)
}
