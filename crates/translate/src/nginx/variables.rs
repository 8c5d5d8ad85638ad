//! nginx's variables, and text that has them in it.

use std::collections::BTreeSet;

use tombolo_api::Str;
use tombolo_model::PatternBudget;
use tombolo_model::log_format::split_name;
use tombolo_model::nginx::{Part, Pattern, Template, Variable};

/// The variables that are not built in. One that is read must be set somewhere, or it may be one of
/// nginx's that we lack, and a guard that reads it would see nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Names {
    set: BTreeSet<Str>,
    read: BTreeSet<Str>,
}

impl Names {
    pub fn template(&mut self, text: &str) -> Result<Template, String> {
        let mut template = Template::default();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('$') {
            let (name, after) =
                split_name(after).ok_or("has a '$' with no variable's name after it")?;
            if !before.is_empty() {
                template.push(Part::Text(before.into()));
            }
            template.push(Part::Variable(self.reading(name)));
            rest = after;
        }
        if !rest.is_empty() {
            template.push(Part::Text(rest.into()));
        }
        Ok(template)
    }

    pub fn reading(&mut self, name: &str) -> Variable {
        let variable = named(name);
        if let Variable::Own(name) = &variable {
            self.read.insert(name.clone());
        }
        variable
    }

    pub fn setting(&mut self, word: &str) -> Result<Variable, String> {
        let Some((name, "")) = word.strip_prefix('$').and_then(split_name) else {
            return Err("needs a variable, such as $name".to_owned());
        };
        let variable = named(name);
        match &variable {
            Variable::Own(name) => _ = self.set.insert(name.clone()),
            Variable::Args
            | Variable::ForwardedHost
            | Variable::ForwardedPort
            | Variable::ForwardedScheme
            | Variable::RequestId
            | Variable::Namespace
            | Variable::IngressName
            | Variable::ServiceName
            | Variable::ServicePort
            | Variable::LocationPath
            | Variable::Header(_) => {}
            _ => return Err(format!("cannot change ${name}")),
        }
        Ok(variable)
    }

    /// Its named groups are variables too.
    pub fn pattern(&mut self, source: &str, budget: &mut PatternBudget) -> Result<Pattern, String> {
        let pattern = budget.admit(source).and_then(Pattern::try_from);
        let pattern = pattern
            .map_err(|why| format!("has a regular expression that does not compile: {why}"))?;
        self.set.extend(
            pattern
                .group_names()
                .map(|name| name.to_ascii_lowercase().into()),
        );
        Ok(pattern)
    }

    pub fn extend(&mut self, other: &Self) {
        self.set.extend(other.set.iter().cloned());
        self.read.extend(other.read.iter().cloned());
    }

    pub fn first_unknown(&self) -> Option<&Str> {
        self.read.difference(&self.set).next()
    }
}

fn named(name: &str) -> Variable {
    let name = name.to_ascii_lowercase();
    let header = |rest: &str| Str::from(rest.replace('_', "-"));
    match name.as_str() {
        "host" | "server_name" => Variable::Host,
        "best_http_host" => Variable::ForwardedHost,
        "pass_port" | "pass_server_port" => Variable::ForwardedPort,
        "pass_access_scheme" => Variable::ForwardedScheme,
        "proxy_add_x_forwarded_for" | "full_x_forwarded_for" => Variable::ForwardedFor,
        "scheme" => Variable::Scheme,
        "https" => Variable::Https,
        "server_port" => Variable::ServerPort,
        "server_protocol" => Variable::Protocol,
        "request_method" => Variable::Method,
        "request" => Variable::RequestLine,
        "request_uri" => Variable::RequestUri,
        "escaped_request_uri" => Variable::EscapedRequestUri,
        "uri" | "document_uri" => Variable::Uri,
        "args" | "query_string" => Variable::Args,
        "is_args" => Variable::IsArgs,
        "remote_addr" | "binary_remote_addr" | "the_real_ip" => Variable::RemoteAddress,
        "remote_port" => Variable::RemotePort,
        "realip_remote_addr" | "proxy_protocol_addr" => Variable::PeerAddress,
        "remote_user" => Variable::RemoteUser,
        "req_id" => Variable::RequestId,
        "request_id" => Variable::RandomId,
        "msec" => Variable::Seconds,
        "time_iso8601" => Variable::Time,
        "content_type" | "content_length" => Variable::Header(header(&name)),
        "status" => Variable::Status,
        "upstream_status" => Variable::UpstreamStatus,
        "namespace" => Variable::Namespace,
        "ingress_name" => Variable::IngressName,
        "service_name" => Variable::ServiceName,
        "service_port" => Variable::ServicePort,
        "location_path" => Variable::LocationPath,
        "proxy_upstream_name" | "proxy_host" => Variable::UpstreamName,
        "ssl_server_name" => Variable::ServerName,
        "ssl_client_verify" => Variable::ClientVerify,
        "ssl_client_s_dn" => Variable::ClientSubject,
        "ssl_client_i_dn" => Variable::ClientIssuer,
        "ssl_client_serial" => Variable::ClientSerial,
        "ssl_client_fingerprint" => Variable::ClientFingerprint,
        "ssl_client_escaped_cert" => Variable::ClientCertificate,
        _ if let Ok(group @ 1..=9) = name.parse() => Variable::Group(group),
        _ if let Some(rest) = name.strip_prefix("http_") => Variable::Header(header(rest)),
        _ if let Some(rest) = name.strip_prefix("cookie_") => Variable::Cookie(rest.into()),
        _ if let Some(rest) = name.strip_prefix("arg_") => Variable::Argument(rest.into()),
        _ if let Some(rest) = name.strip_prefix("sent_http_") => Variable::SentHeader(header(rest)),
        _ if let Some(rest) = name.strip_prefix("upstream_http_") => {
            Variable::UpstreamHeader(header(rest))
        }
        _ if let Some(rest) = name.strip_prefix("upstream_cookie_") => {
            Variable::UpstreamCookie(rest.into())
        }
        _ => Variable::Own(name.into()),
    }
}
