//! The filters of HTTP and gRPC routes.

use serde::Deserialize;

use super::route::METHODS;
use super::{BackendRef, ExternalAuth, LocalReference};
use crate::decode::Reader;
use crate::{Kind, Str, syntax};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Filter {
    #[serde(rename = "type")]
    pub kind: Str,
    pub request_header_modifier: Option<Box<HeaderModifier>>,
    pub response_header_modifier: Option<Box<HeaderModifier>>,
    pub request_mirror: Option<Box<Mirror>>,
    pub request_redirect: Option<Box<Redirect>>,
    pub url_rewrite: Option<Box<Rewrite>>,
    pub cors: Option<Box<Cors>>,
    pub external_auth: Option<Box<ExternalAuth>>,
    pub extension_ref: Option<Box<LocalReference>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct HeaderModifier {
    pub set: Box<[Header]>,
    pub add: Box<[Header]>,
    pub remove: Box<[Str]>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Header {
    pub name: Str,
    pub value: Str,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mirror {
    pub backend_ref: BackendRef,
    pub percent: Option<u32>,
    pub fraction: Option<Fraction>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Fraction {
    pub numerator: u32,
    pub denominator: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Redirect {
    pub scheme: Option<Str>,
    pub hostname: Option<Str>,
    pub path: Option<PathModifier>,
    pub port: Option<u16>,
    pub status_code: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Rewrite {
    pub hostname: Option<Str>,
    pub path: Option<PathModifier>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PathModifier {
    #[serde(rename = "type")]
    pub kind: Str,
    pub replace_full_path: Option<Str>,
    pub replace_prefix_match: Option<Str>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Cors {
    pub allow_origins: Vec<Str>,
    pub allow_methods: Vec<Str>,
    pub allow_headers: Vec<Str>,
    pub expose_headers: Vec<Str>,
    pub allow_credentials: bool,
    pub max_age: Option<u32>,
}

impl Mirror {
    /// The share of requests to mirror, as a numerator and a denominator.
    pub fn share(&self) -> (u32, u32) {
        match &self.fraction {
            Some(fraction) => (fraction.numerator, fraction.denominator.unwrap_or(100)),
            None => (self.percent.unwrap_or(100), 100),
        }
    }
}

impl Filter {
    /// The path edit of a redirect or a rewrite.
    pub(super) fn path(&self) -> Option<&PathModifier> {
        let redirect = self
            .request_redirect
            .as_ref()
            .and_then(|redirect| redirect.path.as_ref());
        redirect.or_else(|| self.url_rewrite.as_ref()?.path.as_ref())
    }

    pub(super) fn validate_all(filters: &[Self], route: Kind, field: &str, reader: &mut Reader) {
        reader.count(filters.len(), 0..=16, field);
        let repeatable = |filter: &Self| {
            matches!(
                filter.kind.as_str(),
                "RequestMirror" | "ExtensionRef" | "ExternalAuth"
            )
        };
        let keys = filters
            .iter()
            .enumerate()
            .map(|(at, filter)| (&filter.kind, repeatable(filter).then_some(at)));
        reader.distinct(keys, field, "type");
        let both = filters.iter().any(|f| f.request_redirect.is_some())
            && filters.iter().any(|f| f.url_rewrite.is_some());
        reader.require(
            !both,
            field,
            "cannot have both RequestRedirect and URLRewrite",
        );
        for (at, filter) in filters.iter().enumerate() {
            filter.validate(route, &format!("{field}[{at}]"), reader);
        }
    }

    fn validate(&self, route: Kind, field: &str, reader: &mut Reader) {
        let parts = [
            (
                "RequestHeaderModifier",
                "requestHeaderModifier",
                self.request_header_modifier.is_some(),
            ),
            (
                "ResponseHeaderModifier",
                "responseHeaderModifier",
                self.response_header_modifier.is_some(),
            ),
            (
                "RequestMirror",
                "requestMirror",
                self.request_mirror.is_some(),
            ),
            ("ExtensionRef", "extensionRef", self.extension_ref.is_some()),
            (
                "RequestRedirect",
                "requestRedirect",
                self.request_redirect.is_some(),
            ),
            ("URLRewrite", "urlRewrite", self.url_rewrite.is_some()),
            ("CORS", "cors", self.cors.is_some()),
            ("ExternalAuth", "externalAuth", self.external_auth.is_some()),
        ];
        let kinds = parts.map(|(kind, ..)| kind);
        reader.one_of(
            &self.kind,
            if route == Kind::GrpcRoute {
                &kinds[..4]
            } else {
                &kinds
            },
            format_args!("{field}.type"),
        );
        for (kind, name, present) in parts {
            let message = format_args!("must be set if, and only if, the type is {kind}");
            reader.require(
                present == (self.kind == kind),
                format_args!("{field}.{name}"),
                message,
            );
        }
        let modifiers = [
            ("request", &self.request_header_modifier),
            ("response", &self.response_header_modifier),
        ];
        for (side, modifier) in modifiers {
            for modifier in modifier.iter() {
                modifier.validate(&format!("{field}.{side}HeaderModifier"), reader);
            }
        }
        if let Some(mirror) = &self.request_mirror {
            let field = format!("{field}.requestMirror");
            let (numerator, denominator) = mirror.share();
            mirror
                .backend_ref
                .validate(&format!("{field}.backendRef"), reader);
            reader.require(
                mirror.percent.is_none() || mirror.fraction.is_none(),
                &field,
                "takes percent or fraction, not both",
            );
            reader.require(
                denominator > 0 && numerator <= denominator,
                &field,
                "cannot mirror more than all requests",
            );
        }
        if let Some(redirect) = &self.request_redirect {
            if let Some(scheme) = &redirect.scheme {
                reader.one_of(
                    scheme,
                    &["http", "https"],
                    format_args!("{field}.requestRedirect.scheme"),
                );
            }
            let known = matches!(redirect.status_code, None | Some(301..=303 | 307 | 308));
            reader.require(
                known,
                format_args!("{field}.requestRedirect.statusCode"),
                "must be 301, 302, 303, 307 or 308",
            );
            reader.require(
                redirect.port != Some(0),
                format_args!("{field}.requestRedirect.port"),
                "must not be 0",
            );
        }
        let hostnames = self
            .request_redirect
            .iter()
            .map(|f| &f.hostname)
            .chain(self.url_rewrite.iter().map(|f| &f.hostname));
        for hostname in hostnames.flatten() {
            reader.require(
                syntax::is_subdomain(hostname),
                field,
                format_args!("{hostname:?} must be a lower-case DNS name"),
            );
        }
        if let Some(path) = self.path() {
            reader.require(
                matches!(
                    (path.kind.as_str(), &path.replace_full_path, &path.replace_prefix_match),
                    ("ReplaceFullPath", Some(_), None) | ("ReplacePrefixMatch", None, Some(_))
                ),
                field,
                "path needs the type ReplaceFullPath with replaceFullPath, or ReplacePrefixMatch with replacePrefixMatch",
            );
            for text in path
                .replace_full_path
                .iter()
                .chain(&path.replace_prefix_match)
            {
                reader.length(text, 0..=1024, field);
            }
        }
        if let Some(to) = &self.extension_ref {
            reader.group_and_kind(&to.group, &to.kind, format_args!("{field}.extensionRef"));
        }
        if let Some(auth) = &self.external_auth {
            auth.validate(&format!("{field}.externalAuth"), reader);
        }
        if let Some(cors) = &self.cors {
            cors.validate(&format!("{field}.cors"), reader);
        }
    }
}

impl HeaderModifier {
    fn validate(&self, field: &str, reader: &mut Reader) {
        for (name, headers) in [("set", &self.set), ("add", &self.add)] {
            reader.count(headers.len(), 0..=16, format_args!("{field}.{name}"));
            reader.distinct(
                headers.iter().map(|header| &header.name),
                format_args!("{field}.{name}"),
                "name",
            );
            for (at, header) in headers.iter().enumerate() {
                reader.header_name(&header.name, format_args!("{field}.{name}[{at}].name"));
                reader.length(
                    &header.value,
                    1..=4096,
                    format_args!("{field}.{name}[{at}].value"),
                );
            }
        }
        reader.count(self.remove.len(), 0..=16, format_args!("{field}.remove"));
        reader.distinct(&self.remove, format_args!("{field}.remove"), "name");
    }
}

impl Cors {
    fn validate(&self, field: &str, reader: &mut Reader) {
        type IsValid = fn(&str) -> bool;
        let is_origin = |text: &str| text.starts_with("http://") || text.starts_with("https://");
        let lists: [(_, _, IsValid); 4] = [
            ("allowOrigins", &self.allow_origins, is_origin),
            ("allowMethods", &self.allow_methods, |text| {
                METHODS.contains(&text)
            }),
            ("allowHeaders", &self.allow_headers, syntax::is_token),
            ("exposeHeaders", &self.expose_headers, syntax::is_token),
        ];
        for (name, list, is_valid) in lists {
            let field = format!("{field}.{name}");
            reader.count(list.len(), 0..=64, &field);
            reader.distinct(list, &field, "value");
            let alone =
                name == "exposeHeaders" || list.len() == 1 || !list.iter().any(|item| item == "*");
            reader.require(alone, &field, "\"*\" must be the only item of its list");
            for item in list.iter().filter(|item| *item != "*") {
                reader.require(
                    is_valid(item),
                    &field,
                    format_args!("{item:?} is not valid here"),
                );
            }
        }
        reader.require(
            self.max_age != Some(0),
            format_args!("{field}.maxAge"),
            "must be at least 1",
        );
    }
}
