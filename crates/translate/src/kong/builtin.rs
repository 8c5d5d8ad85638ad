//! The configuration of a plugin that the built-in proxy runs. No error quotes a value, which may be a
//! secret.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tombolo_api::{Str, syntax};
use tombolo_model::kong::builtin::{Builtin, Cors, Edits, LimitBy};
use tombolo_model::{Feature, compile_regex, is_structural_header};

use crate::annotations::ranges;

/// Returns nothing for a plugin whose work the proxy does anyway.
pub(super) fn parse(name: &str, mut config: Value) -> Result<Option<Builtin>, String> {
    drop_empty(&mut config);
    if config.is_null() {
        config = json!({});
    }
    let builtin = match name {
        "prometheus" => return Ok(None),
        "correlation-id" => Builtin::CorrelationId(read(config)?),
        "cors" => Builtin::Cors(read(config)?),
        "jwt" => Builtin::Jwt(read(config)?),
        "key-auth" => Builtin::KeyAuth(read(config)?),
        "basic-auth" => Builtin::BasicAuth(read(config)?),
        "ip-restriction" => Builtin::IpRestriction(read(with_ranges(config)?)?),
        "request-size-limiting" => Builtin::RequestSizeLimiting(read(config)?),
        "acl" => Builtin::Acl(read(config)?),
        "rate-limiting" => Builtin::RateLimiting(read(without_store(config))?),
        "request-transformer" => Builtin::RequestTransformer(read(config)?),
        "response-transformer" => Builtin::ResponseTransformer(read(config)?),
        "request-termination" => Builtin::RequestTermination(read(config)?),
        _ => return Err(format!("only Kong can run the plugin {name}")),
    };
    check(&builtin)?;
    Ok(Some(builtin))
}

fn read<T: DeserializeOwned>(config: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(config).map_err(|error| {
        let field = error.path();
        if error.inner().to_string().starts_with("unknown field") {
            format!("config.{field} is unknown, or only Kong can apply it")
        } else {
            format!("config.{field} has a value that it cannot take")
        }
    })
}

/// Exports of a configuration spell out every default, as a null or an empty list.
fn drop_empty(value: &mut Value) {
    if let Some(fields) = value.as_object_mut() {
        fields.values_mut().for_each(drop_empty);
        fields.retain(|_, value| !value.is_null() && *value != json!([]));
    }
}

/// Kong also takes single addresses.
fn with_ranges(mut config: Value) -> Result<Value, String> {
    for name in ["allow", "deny"] {
        if let Some(list) = config.get_mut(name) {
            let texts: Option<Vec<String>> = serde_json::from_value(list.take()).ok();
            let parsed = texts.and_then(|texts| ranges(&texts.join(",")).ok());
            *list =
                json!(parsed.ok_or(format!("config.{name} must list addresses and CIDR ranges"))?);
        }
    }
    Ok(config)
}

/// The store is the one of `--rate-limit-store`, and its loss never fails a request.
fn without_store(mut config: Value) -> Value {
    if let Some(fields) = config.as_object_mut() {
        fields.retain(|name, _| {
            !name.starts_with("redis") && name != "sync_rate" && name != "fault_tolerant"
        });
    }
    config
}

fn check(builtin: &Builtin) -> Result<(), String> {
    let require = |holds: bool, why: &str| {
        if holds {
            Ok(())
        } else {
            Err(format!("config.{why}"))
        }
    };
    let is_status = |status: u16| (200..=599).contains(&status);
    let is_realm = |realm: Option<&Str>| realm.is_none_or(|it| syntax::is_header_value(it));
    match builtin {
        Builtin::CorrelationId(it) => require(
            is_settable(&it.header_name),
            "header_name is no header that can be set",
        ),
        Builtin::Cors(it) => {
            let mut patterns = it.origins.iter().filter(|it| Cors::is_pattern(it));
            require(it.origins.len() <= 64, "origins may have at most 64 items")?;
            require(
                patterns.all(|it| compile_regex(it, true).is_ok()),
                "origins has a pattern that does not compile",
            )?;
            let mut texts = [&it.origins, &it.methods, &it.headers, &it.exposed_headers]
                .into_iter()
                .flatten();
            require(
                texts.all(|it| syntax::is_header_value(it)),
                "origins, methods or headers hold a control character",
            )
        }
        Builtin::Jwt(it) => {
            require(
                it.header_names.iter().all(|it| syntax::is_token(it)),
                "header_names must be names of headers",
            )?;
            require(
                is_realm(it.realm.as_ref()),
                "realm holds a control character",
            )
        }
        Builtin::KeyAuth(it) => {
            require(!it.key_in_body, "key_in_body needs Kong")?;
            require(
                it.key_names.iter().all(|it| syntax::is_token(it)),
                "key_names must be names of headers",
            )?;
            require(
                is_realm(it.realm.as_ref()),
                "realm holds a control character",
            )
        }
        Builtin::BasicAuth(it) => {
            require(is_realm(Some(&it.realm)), "realm holds a control character")
        }
        Builtin::IpRestriction(it) => {
            require(
                !it.allow.is_empty() || !it.deny.is_empty(),
                "allow or config.deny is required",
            )?;
            require(is_status(it.status), "status must be from 200 to 599")
        }
        Builtin::RequestSizeLimiting(_) => Ok(()),
        Builtin::Acl(it) => require(
            it.allow.is_empty() != it.deny.is_empty(),
            "allow or config.deny is required, and not both",
        ),
        Builtin::RateLimiting(it) => {
            let limits = [it.second, it.minute, it.hour, it.day, it.month, it.year];
            require(
                limits.iter().any(Option::is_some),
                "second, minute, hour, day, month or year is required",
            )?;
            let has_header = it
                .header_name
                .as_ref()
                .is_some_and(|it| syntax::is_token(it));
            require(
                it.limit_by != LimitBy::Header || has_header,
                "header_name is required",
            )?;
            require(
                it.limit_by != LimitBy::Path || it.path.is_some(),
                "path is required",
            )?;
            require(
                is_status(it.error_code),
                "error_code must be from 200 to 599",
            )
        }
        Builtin::RequestTransformer(it) => {
            let method = it.http_method.as_deref().unwrap_or("GET");
            require(
                syntax::is_token(method) && method != "CONNECT",
                "http_method is no method",
            )?;
            let is_path = |uri: &Str| uri.starts_with('/') && syntax::is_path_text(uri);
            require(
                it.replace.uri.iter().all(is_path),
                "replace.uri must be a path",
            )?;
            let others = [&it.remove, &it.rename, &it.add, &it.append];
            require(
                others.iter().all(|it| it.uri.is_none()),
                "uri can only be replaced",
            )?;
            check_edits([&it.remove, &it.rename, &it.replace, &it.add, &it.append])
        }
        Builtin::ResponseTransformer(it) => {
            let all = [&it.remove, &it.rename, &it.replace, &it.add, &it.append];
            require(
                all.iter()
                    .all(|it| it.uri.is_none() && it.querystring.is_empty()),
                "querystring and uri are for requests",
            )?;
            check_edits(all)
        }
        Builtin::RequestTermination(it) => {
            require(!it.echo, "echo needs Kong")?;
            require(
                it.content_type.iter().all(|it| syntax::is_header_value(it)),
                "content_type holds a control character",
            )?;
            require(
                is_status(it.status_code),
                "status_code must be from 200 to 599",
            )
        }
    }
}

fn check_edits(all: [&Edits; 5]) -> Result<(), String> {
    for (step, edits) in ["remove", "rename", "replace", "add", "append"]
        .into_iter()
        .zip(all)
    {
        let mut texts = edits
            .headers
            .iter()
            .chain(&edits.querystring)
            .chain(&edits.uri);
        if texts.any(|text| Feature::of_text(text).is_some()) {
            return Err(format!(
                "config.{step} has a template, which only Kong can run"
            ));
        }
        for item in &edits.headers {
            let (name, value) = item.split_once(':').unwrap_or((item, ""));
            let is_host = step == "replace" && name.eq_ignore_ascii_case("host");
            let is_valid = match step {
                "rename" => is_settable(value.trim()),
                _ => syntax::is_header_value(value),
            };
            if !is_valid || !(is_host || is_settable(name)) {
                return Err(format!(
                    "config.{step}.headers has an item that is not NAME:VALUE, or that frames the message"
                ));
            }
        }
    }
    Ok(())
}

fn is_settable(name: &str) -> bool {
    syntax::is_token(name) && !is_structural_header(&name.to_ascii_lowercase())
}
