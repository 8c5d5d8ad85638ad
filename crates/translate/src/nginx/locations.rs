//! Puts together each rule's [`Location`], from its Ingress, its host and the ConfigMap.

use std::collections::HashMap;
use std::sync::Arc;

use tombolo_api::ingress::{Backend, Ingress, Port};
use tombolo_api::{ObjectRef, Record, Str};
use tombolo_model::nginx::{
    self as model, Access, Block, Canary, Condition, Location, Part, Return, Server, Settings,
    Step, Template, Test, Then, Variable,
};
use tombolo_model::{BackendProtocol, OriginKind, PatternBudget, PlainHttp, Rule, UpstreamId};

use super::declared::Declared;
use super::host::{Host, path_key};
use super::variables::Names;
use super::{access, controller, snippet};
use crate::annotations::nginx::{self as annotations, field};
use crate::engine::Context;
use crate::fault::Fault;
use crate::references::origin;
use crate::route::ingress::Draft;

const IGNORED: &str = "IgnoredAnnotation";

/// Makes the locations of one Ingress.
pub(crate) struct Locations<'a> {
    ingress: &'a Record<Ingress>,
    class: &'a ObjectRef,
    declared: &'a Declared,
    /// Made when the first is needed.
    common: Option<Common>,
    hosts: HashMap<Option<Str>, OnHost>,
    budget: PatternBudget,
}

struct Common {
    settings: Arc<Settings>,
    /// All but what depends on the host.
    access: Access,
    failure: Option<Str>,
}

#[derive(Clone)]
struct OnHost {
    server: Arc<Server>,
    access: Arc<Access>,
    failure: Option<Str>,
}

/// With `service-upstream`, a Service is called by its cluster IP.
pub(crate) fn by_way_of(mut upstream: UpstreamId, declared: &Declared) -> UpstreamId {
    if declared.balancing.by_cluster_ip && upstream.service.kind == OriginKind::Service {
        upstream.service.kind = OriginKind::ClusterIp;
    }
    upstream
}

impl<'a> Locations<'a> {
    pub fn new(ingress: &'a Record<Ingress>, class: &'a ObjectRef, declared: &'a Declared) -> Self {
        Self {
            ingress,
            class,
            declared,
            common: None,
            hosts: HashMap::new(),
            budget: PatternBudget::default(),
        }
    }

    /// Finishes a rule that has the Ingress's policy already.
    pub fn finish(&mut self, cx: &mut Context<'_>, draft: Draft<'_>) -> Rule {
        let host = cx.nginx_host(&self.class.name, draft.rule.host.as_ref());
        if !self.declared.needs_location && host.is_none() {
            return draft.rule;
        }
        let OnHost {
            server,
            mut access,
            failure,
        } = self.on_host(cx, draft.rule.host.as_ref(), host);
        let settings = self.common(cx).settings.clone();
        let path = draft.path.map_or(Str::from("/"), |it| it.path.clone());
        let mut policy = draft.rule.policy().clone();
        if controller::is_without_auth(self.declared.controller.as_deref(), &path) {
            let certificates = access.certificates.clone();
            access = Arc::new(Access {
                certificates,
                is_open_to_plain_http: true,
                ..Access::default()
            });
        } else if access.any_suffices {
            policy.guards.sources = None;
        }
        // A backend that ends TLS itself speaks nothing else, also to a client that came without it.
        if self.declared.proxying.is_passthrough
            && path == "/"
            && policy.protocol != Some(BackendProtocol::Http2Tls)
        {
            policy.protocol = Some(BackendProtocol::Http1Tls);
        }
        if draft.answer.is_none() {
            self.settle_redirect(cx, &mut policy.guards.plain_http, &path, host);
        }

        let last_step = match draft.answer {
            Some(answer) => Ok(Some(Step::Return(answer))),
            // ingress-nginx rewrites nothing for the backend that takes every host.
            None if draft.rule.is_default && draft.rule.host.is_none() => Ok(None),
            None => self.rewrite(&path),
        };
        let failure = failure.or_else(|| {
            let fault = Fault::new(IGNORED, last_step.clone().err()?);
            Some(
                annotations::refuse(cx, &self.ingress.meta.id, "rewrite-target", fault)?
                    .message
                    .into(),
            )
        });
        let location = Location {
            canary: draft
                .path
                .and_then(|it| self.canary(cx, host?, it, &draft.rule)),
            service: draft.backend.map(names_of).or_else(|| {
                let upstream = draft.rule.backends.first()?.upstream.as_ref()?;
                Some((
                    upstream.service.name.clone(),
                    upstream.port.to_string().into(),
                ))
            }),
            path,
            settings,
            server,
            access,
            last_step: last_step.ok().flatten().map(Box::new),
        };
        self.check_passthrough(cx, &location);
        policy.nginx = Some(Arc::new(location));
        Rule {
            policy: policy.shared(),
            failure: draft.rule.failure.clone().or(failure),
            ..draft.rule
        }
    }

    fn settle_redirect(
        &self,
        cx: &mut Context<'_>,
        plain_http: &mut Option<PlainHttp>,
        path: &str,
        host: Option<&Host>,
    ) {
        let controller = self.declared.controller.as_deref();
        let is_exempt = controller.is_some_and(|it| {
            it.paths_without_redirect
                .iter()
                .any(|start| path.starts_with(start.as_str()))
        });
        match plain_http {
            Some(PlainHttp::RedirectIfCertificate | PlainHttp::Redirect(308)) if is_exempt => {
                *plain_http = None
            }
            Some(PlainHttp::RedirectIfCertificate)
                if host.is_some_and(|it| it.uses_class_certificate) =>
            {
                let mut listeners = cx
                    .plan(self.class)
                    .into_iter()
                    .flat_map(|plan| &plan.listeners);
                let has_last_resort =
                    controller.is_some_and(|it| it.listener.has_last_resort_certificate);
                if has_last_resort || listeners.any(|it| !it.certificates.is_empty()) {
                    *plain_http = Some(PlainHttp::Redirect(308));
                }
            }
            _ => {}
        }
    }

    fn rewrite(&mut self, path: &str) -> Result<Option<Step>, String> {
        let Some(target) = self
            .declared
            .rewrite_target
            .as_ref()
            .filter(|it| *it != path)
        else {
            return Ok(None);
        };
        if !self.declared.rewrites_by_script() {
            return Ok(None);
        }
        let mut names = Names::default();
        let pattern = names
            .pattern(&format!("(?i){path}"), &mut self.budget)
            .map_err(|why| format!("is for a path that {why}"))?;
        let rewrite = snippet::rewrite(&mut names, pattern, target, Then::Break)?;
        Ok(Some(Step::Rewrite(model::Rewrite {
            prefix: self.declared.forwarded_prefix.clone(),
            ..rewrite
        })))
    }

    fn canary(
        &self,
        cx: &mut Context<'_>,
        host: &Host,
        path: &tombolo_api::ingress::Path,
        rule: &Rule,
    ) -> Option<Arc<Canary>> {
        let offered = host.canaries.get(&path_key(path))?;
        let mut canary = offered.canary.clone();
        let id = crate::object_ref(&canary.ingress);
        let main = &self.ingress.meta.id;
        if let Some(key) = offered.guards.iter().find_map(|(key, value)| {
            (self.ingress.annotations.get(key) != Some(value)).then_some(key)
        }) {
            cx.error(&id, "UnsupportedAnnotation", format_args!("metadata.annotations.{key}"), format_args!("a canary has the guards of {main}, which lacks this one, so it gets no requests; set the same there"));
            return None;
        }
        if rule
            .backends
            .iter()
            .any(|it| it.upstream.as_ref() == Some(&canary.upstream))
        {
            cx.warn(
                &id,
                IGNORED,
                field("canary"),
                format_args!("has the same Service as {main}, and no effect"),
            );
            return None;
        }
        if !offered.keeps_own_affinity {
            canary.balancing.cookie = self.declared.balancing().cookie;
        }
        Some(Arc::new(canary))
    }

    fn check_passthrough(&self, cx: &mut Context<'_>, location: &Location) {
        if !self.declared.proxying.is_passthrough {
            return;
        }
        let id = &self.ingress.meta.id;
        let mut rules = self.ingress.rules.iter().filter(|rule| {
            rule.host
                .as_ref()
                .is_some_and(|host| !host.starts_with('*'))
        });
        if self.ingress.default_backend.is_none()
            && !rules.any(|rule| rule.paths.iter().any(|it| it.path == "/"))
        {
            cx.warn(
                id,
                IGNORED,
                field("ssl-passthrough"),
                "needs an exact host with the path /, and has no effect",
            );
        } else if location.closes_streams() {
            let why = "a connection that is passed through cannot be asked for credentials or run a snippet that guards, so it is closed";
            cx.error(id, "UnsupportedAnnotation", field("ssl-passthrough"), why);
        }
    }

    fn on_host(&mut self, cx: &mut Context<'_>, name: Option<&Str>, host: Option<&Host>) -> OnHost {
        if let Some(known) = self.hosts.get(&name.cloned()) {
            return known.clone();
        }
        let id = &self.ingress.meta.id;
        let declared = self.declared;
        let common = self.common(cx);
        let mut access = common.access.clone();
        let mut failure = common.failure.clone();

        match host.and_then(|it| it.certificate.as_ref()) {
            Some(Ok(check)) if !access.certificates.contains(check) => {
                access.certificates.insert(0, check.clone())
            }
            Some(Err(why)) => failure = failure.or(Some(why.clone())),
            _ => {}
        }
        match self.external(cx, name) {
            Ok(external) => access.external = external,
            Err(why) => failure = failure.or(why),
        }
        access.any_suffices =
            declared.any_suffices() && (access.password.is_some() || access.external.is_some());
        access.sources = access.any_suffices.then(|| declared.sources()).flatten();

        let mut names = declared.names.clone();
        let block = self.server_block(cx, host, &mut names);
        if let Some(name) = names.first_unknown() {
            let why = format!(
                "${name} is neither set by a snippet nor a variable that tombolo has, so requests get 500"
            );
            cx.error(id, "UnsupportedAnnotation", "metadata.annotations", &why);
            failure = failure.or(Some(why.into()));
        }
        let tls = host.and_then(|it| it.tls.clone());
        let on_host = OnHost {
            server: Arc::new(Server {
                block: Arc::new(block),
                tls,
            }),
            access: Arc::new(access),
            failure,
        };
        self.hosts.insert(name.cloned(), on_host.clone());
        on_host
    }

    /// The error is why requests must fail, unless the operator has waived that.
    fn external(
        &self,
        cx: &mut Context<'_>,
        host: Option<&Str>,
    ) -> Result<Option<Arc<model::ExternalAuth>>, Option<Str>> {
        let id = &self.ingress.meta.id;
        let declared = self.declared;
        match (&declared.controller, &cx.config.nginx.config_map) {
            (Some(controller), Some(map))
                if declared.auth.url.is_none() && !declared.is_out_of_global_auth =>
            {
                access::external(cx, map, &controller.global_auth, host).map_err(|fault| {
                    let why = Str::from(format!("global-auth-url {fault}"));
                    cx.fault(
                        map,
                        fault
                            .map_message(|why| format!("{why}, so requests get 500"))
                            .at("data.global-auth-url"),
                    );
                    Some(why)
                })
            }
            _ => access::external(cx, id, &declared.auth, host).map_err(|fault| {
                annotations::refuse(cx, id, "auth-url", fault).map(|it| it.message.into())
            }),
        }
    }

    fn server_block(&self, cx: &mut Context<'_>, host: Option<&Host>, names: &mut Names) -> Block {
        let id = &self.ingress.meta.id;
        let own = self.declared.server_snippet.as_ref();
        let mut block = Block::default();
        let mut snippets = Vec::new();
        match host.and_then(|it| it.snippets.get(&id.namespace)) {
            Some((older, snippet)) if Some(snippet) != own => {
                snippets.push(snippet);
                match own {
                    Some(own) if own.block.restricts_access => snippets.push(own),
                    Some(_) => cx.warn(
                        id,
                        IGNORED,
                        field("server-snippet"),
                        format_args!("a host has only one, and {older} has set it"),
                    ),
                    None => {}
                }
            }
            _ => snippets.extend(own),
        }
        for (other, _) in host
            .iter()
            .flat_map(|it| it.snippets.values())
            .filter(|(other, _)| own.is_none() && other.namespace != id.namespace)
            .take(1)
        {
            cx.warn(
                other,
                IGNORED,
                field("server-snippet"),
                format_args!(
                    "does not cover the paths of {id}, in another namespace; copy it there"
                ),
            );
        }
        snippets.extend(
            self.declared
                .controller
                .as_ref()
                .and_then(|it| it.server_snippet.as_ref()),
        );
        for snippet in snippets {
            names.extend(&snippet.names);
            let mut more = Block::clone(&snippet.block);
            // `settings` has these, among the guards of which one suffices.
            if Some(snippet) == own && self.declared.any_suffices() {
                more.addresses.clear();
            }
            block.extend(&more);
        }
        block
            .steps
            .extend(host.and_then(|it| it.app_root.as_ref()).map(app_root));
        block
    }

    fn common(&mut self, cx: &mut Context<'_>) -> &Common {
        let id = &self.ingress.meta.id;
        let declared = self.declared;
        self.common.get_or_insert_with(|| {
            let mut refusals = Vec::new();
            let password = access::password(cx, id, declared)
                .map_err(|it| refusals.push(it))
                .unwrap_or_default();
            let certificate = access::client_certificate(cx, declared)
                .map_err(|it| refusals.push(it))
                .unwrap_or_default();
            let tls = access::backend_tls(cx, declared)
                .map_err(|it| refusals.push(it))
                .unwrap_or_default();
            let faults: Vec<_> = refusals
                .into_iter()
                .filter_map(|(name, fault)| annotations::refuse(cx, id, name, fault))
                .collect();
            Common {
                settings: Arc::new(settings(cx, id, declared, tls)),
                access: Access {
                    password,
                    certificates: Vec::from_iter(certificate),
                    ..Access::default()
                },
                failure: faults.first().map(|it| it.message.as_str().into()),
            }
        })
    }
}

fn settings(
    cx: &mut Context<'_>,
    id: &ObjectRef,
    declared: &Declared,
    tls: Option<Arc<model::BackendTls>>,
) -> Settings {
    let mut errors = declared.errors.clone();
    errors.upstream = if errors.statuses.is_empty() {
        None
    } else {
        errors
            .stand_in
            .clone()
            .or_else(|| default_backend(cx, declared))
    };
    Settings {
        ingress: origin(id),
        is_nginx_like: declared.routes_as_nginx,
        global: declared.controller.as_ref().map(|it| it.global.clone()),
        block: Arc::new(block(declared)),
        limits: declared.limits.settle(),
        cors: declared.cors.settle(),
        redirects: declared.redirects,
        balancing: declared.balancing(),
        proxying: model::Proxying {
            tls,
            ..declared.proxying.clone()
        },
        errors,
        mirror: mirror(cx, id, declared),
        tracing: declared.tracing.clone(),
    }
}

/// In the order of ingress-nginx's own configuration.
fn block(declared: &Declared) -> Block {
    let mut block = declared.block.clone();
    let global = declared
        .controller
        .as_ref()
        .and_then(|it| it.location_snippet.as_ref());
    for snippet in declared.snippet.iter().chain(global) {
        block.extend(&snippet.block);
    }
    if let Some(server) = declared
        .server_snippet
        .as_ref()
        .filter(|it| declared.any_suffices() && !it.block.addresses.is_empty())
    {
        block
            .addresses
            .extend(server.block.addresses.iter().cloned());
        block.restricts_access = true;
    }
    block.extend(&declared.custom_headers);
    let redirects = [
        (&declared.temporal_redirect, 302),
        (&declared.permanent_redirect, 301),
    ];
    block
        .steps
        .extend(redirects.into_iter().find_map(|(redirect, default)| {
            Some(Step::Return(Return {
                status: redirect.code.unwrap_or(default),
                text: Some(redirect.url.clone()?),
            }))
        }));
    block
}

fn mirror(cx: &mut Context<'_>, id: &ObjectRef, declared: &Declared) -> Option<Box<model::Mirror>> {
    let wanted = &declared.mirror;
    match wanted.target.as_ref()?.resolve(cx, id, None) {
        Ok(mut remote) => {
            remote.host = wanted.host.clone().unwrap_or(remote.host);
            Some(Box::new(model::Mirror {
                remote,
                has_body: !wanted.omits_body,
            }))
        }
        Err(fault) => {
            cx.warn(
                id,
                IGNORED,
                field("mirror-target"),
                format_args!("cannot be called: {fault}"),
            );
            None
        }
    }
}

/// The first port of `--nginx-default-backend`.
pub(crate) fn default_backend(cx: &mut Context<'_>, declared: &Declared) -> Option<UpstreamId> {
    let service = cx
        .config
        .nginx
        .default_backend
        .as_ref()
        .filter(|_| declared.routes_as_nginx)?;
    crate::route::backends::first_port(cx, service).ok()
}

/// Puts the rule for hosts that no Ingress has under the ConfigMap's block lists, headers and
/// `server-snippet`. As in ingress-nginx, the defaults of annotations do not reach it.
pub(crate) fn cover_unknown_hosts(cx: &mut Context<'_>, class: &ObjectRef, rule: &mut Rule) {
    let Some(controller) = controller::of(cx, class) else {
        return;
    };
    let Some(upstream) = rule.backends.iter().find_map(|it| it.upstream.as_ref()) else {
        return;
    };
    let declared = Declared {
        controller: Some(Arc::clone(controller)),
        routes_as_nginx: true,
        ..Declared::default()
    };
    let snippet = controller.server_snippet.clone().unwrap_or_default();
    let service = &upstream.service;
    let mut policy = rule.policy().clone();
    policy.nginx = Some(Arc::new(Location {
        path: "/".into(),
        service: Some((service.name.clone(), upstream.port.to_string().into())),
        settings: Arc::new(settings(cx, class, &declared, None)),
        server: Arc::new(Server {
            block: snippet.block,
            tls: None,
        }),
        access: Arc::default(),
        last_step: None,
        canary: None,
    }));
    let mut names = snippet.names;
    names.extend(&controller.defaults.names);
    let unknown = names.first_unknown();
    let unknown = unknown.map(|name| format!("the ConfigMap reads the unknown ${name}").into());
    rule.policy = policy.shared();
    rule.failure = (rule.failure.take())
        .or(controller.closure.clone())
        .or(unknown);
}

fn app_root(root: &Template) -> Step {
    let origin = [
        Part::Variable(Variable::Scheme),
        Part::Text("://".into()),
        Part::Variable(Variable::Header("host".into())),
    ];
    let target = Template(origin.into_iter().chain(root.0.iter().cloned()).collect());
    let redirect = Block {
        steps: vec![Step::Return(Return {
            status: 302,
            text: Some(target),
        })],
        ..Block::default()
    };
    Step::If(
        Condition {
            variable: Variable::Uri,
            test: Test::Equals(Template::text("/")),
            is_negated: false,
        },
        Arc::new(redirect),
    )
}

fn names_of(backend: &Backend) -> (Str, Str) {
    match backend {
        Backend::Service {
            name,
            port: Port::Number(port),
        } => (name.clone(), port.to_string().into()),
        Backend::Service {
            name,
            port: Port::Name(port),
        } => (name.clone(), port.clone()),
        Backend::Resource(to) => (to.name.clone(), Str::new()),
    }
}
