//! The URLs of auth servers and mirrors.

use std::sync::Arc;

use tombolo_api::{ObjectRef, Str};
use tombolo_model::nginx::{BackendTls, Part, Remote, Template, Variable};
use tombolo_model::{Origin, OriginKind, Transport, UpstreamId};

use super::variables::Names;
use crate::engine::Context;
use crate::fault::Fault;
use crate::policy::callouts;

/// What stands for the host of the Ingress's own rule.
const OWN_HOST: [&str; 4] = ["$host", "$http_host", "$best_http_host", "$server_name"];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Url {
    is_secure: bool,
    /// Unset for the rule's own.
    host: Option<Str>,
    port: u16,
    target: Template,
}

impl Url {
    pub fn parse(text: &str, names: &mut Names) -> Result<Self, String> {
        let malformed = || {
            "must be a URL that starts with https:// or http://, and has no password, and no variable but $host in its host".to_owned()
        };
        let (scheme, rest) = text.split_once("://").ok_or_else(malformed)?;
        let ends = [
            rest.find(['/', '?']),
            rest.find("$request_uri"),
            rest.find("$uri"),
        ];
        let (authority, target) =
            rest.split_at(ends.into_iter().flatten().min().unwrap_or(rest.len()));
        let own = OWN_HOST.iter().find_map(|it| {
            authority
                .strip_prefix(it)
                .filter(|port| port.is_empty() || port.starts_with(':'))
        });
        let authority = own.map_or(authority.to_owned(), |port| format!("own{port}"));
        let url = callouts::absolute(&format!("{scheme}://{authority}/"))
            .ok()
            .filter(|_| !authority.contains('$'))
            .ok_or_else(malformed)?;

        let is_secure = url.scheme_str() == Some("https");
        let mut target = names.template(target)?;
        let has_path = match target.0.first() {
            Some(Part::Text(text)) => text.starts_with('/'),
            Some(Part::Variable(variable)) => {
                matches!(variable, Variable::RequestUri | Variable::Uri)
            }
            None => false,
        };
        if !has_path {
            target.0.insert(0, Part::Text("/".into()));
        }
        Ok(Self {
            is_secure,
            host: own
                .is_none()
                .then(|| url.host().unwrap_or_default().to_ascii_lowercase().into()),
            port: url.port_u16().unwrap_or(if is_secure { 443 } else { 80 }),
            target,
        })
    }

    /// `from` is the object that has the URL.
    pub fn resolve(
        &self,
        cx: &mut Context<'_>,
        from: &ObjectRef,
        rule_host: Option<&Str>,
    ) -> Result<Remote, Fault> {
        let host = self.host.as_ref().or(rule_host.filter(|host| !host.starts_with('*'))).ok_or_else(|| {
            Fault::new("RefNotPermitted", "with $host on a rule that has no exact host, a client would choose whom we call; name the server")
        })?;
        let service = callouts::callee(cx, from, host, self.port)?;
        let name = Str::from(host.trim_matches(['[', ']']));
        // A Service is reached by its endpoints, as a backend is. Only a certificate vouches for any other host.
        let verification = service.is_none().then(|| tombolo_model::BackendTls {
            hostname: name.clone(),
            subject_alt_names: Vec::new(),
            authorities: None,
        });
        let tls = BackendTls {
            server_name: Some(name.clone()),
            verification,
            ..BackendTls::default()
        };
        Ok(Remote {
            upstream: service.unwrap_or(UpstreamId {
                service: Origin::new(OriginKind::Host, "", name),
                port: self.port,
                transport: Transport::Tcp,
                without_balancing: false,
            }),
            host: Template::text(host),
            tls: self.is_secure.then(|| Arc::new(tls)),
            target: self.target.clone(),
        })
    }
}
