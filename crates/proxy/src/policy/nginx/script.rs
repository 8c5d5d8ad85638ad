//! Runs a request through its host's and its Ingress's directives.

use std::net::IpAddr;
use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, StatusCode};
use tombolo_model::matching::path::climbs;
use tombolo_model::nginx::{
    Block, Condition, Pattern, Return, Rewrite, Selector, Step, Test, Then, Variable,
};

use super::state::Captured;
use super::variables::{Scope, escape_query_value};
use super::{Location, State, cors, forwarding, redirects};
use crate::message::path::escape;
use crate::message::{Reason, Reply, Request};

/// What follows a list of steps.
enum Flow {
    Next,
    /// No further step runs, and the request stays in its location.
    Break,
    NewMatch,
    Answer(Reply),
}

struct Script<'a> {
    location: &'a Location,
    request: &'a Request,
    state: &'a mut State,
    has_new_path: bool,
    /// The last `if` whose condition held.
    entered: Option<Arc<Block>>,
}

pub(super) fn run(
    location: &Location,
    request: &mut Request,
    state: &mut State,
) -> Result<(), Reply> {
    let mut script = Script {
        location,
        request,
        state,
        has_new_path: false,
        entered: None,
    };
    match script.run()? {
        Flow::NewMatch => state.needs_new_match = true,
        // Neither a refusal nor an answer to OPTIONS tells anything of what is guarded.
        Flow::Answer(reply)
            if !location.is_guarded
                || reply.status.as_u16() >= 400
                || request.head.line.method == Method::OPTIONS =>
        {
            return Err(reply);
        }
        Flow::Answer(reply) => state.answer = Some(reply),
        Flow::Next | Flow::Break => forwarding::edit_input(location, request, state)?,
    }
    Ok(())
}

impl Script<'_> {
    fn run(&mut self) -> Result<Flow, Reply> {
        let declared = &*self.location.declared;
        let server = &declared.server.block;
        let own = &declared.settings.block;

        let mut of_server = Flow::Next;
        if self.state.server.as_ref() != Some(server) {
            self.state.server = Some(server.clone());
            of_server = self.steps(&server.steps)?;
            self.entered = None;
        }
        match of_server {
            Flow::Answer(reply) if reply.status.is_redirection() => return Err(reply),
            Flow::Answer(_) => {}
            _ if self.has_new_path => return Ok(Flow::NewMatch),
            _ => {}
        }

        let first = server.location(&self.state.uri, declared.path.trim_end_matches('/').len());
        let nested = std::iter::successors(Some(first.unwrap_or(own)), |it| {
            it.location(&self.state.uri, 0)
        });
        self.state.blocks = nested.cloned().collect();
        self.capture_locations(server);
        let innermost = self.state.blocks.last().unwrap_or(own).clone();
        if !self.admits(self.request.facts.sender) {
            return Err(Reason::SourceDenied.into());
        }
        if let Flow::Answer(_) = of_server {
            return Ok(of_server);
        }

        let is_own = Arc::ptr_eq(&innermost, own);
        if is_own {
            cors::preflight(self.location, self.request)?;
        }
        let mut flow = self.steps(&innermost.steps)?;
        if let (Flow::Next, true, Some(step)) = (&flow, is_own, &declared.last_step) {
            flow = match (self.step(step)?, &**step) {
                // The redirect to a host's twin or to a final slash is nobody's secret.
                (Flow::Answer(reply), Step::Return(_)) => return Err(reply),
                (flow, _) => flow,
            };
        }
        self.state.blocks.extend(self.entered.take());
        Ok(match flow {
            Flow::Next if self.has_new_path => Flow::NewMatch,
            Flow::Next | Flow::Break if !is_own && !innermost.passes => Flow::Answer(
                Reason::NoRoute
                    .with("a snippet's location passes nothing on")
                    .into(),
            ),
            flow => flow,
        })
    }

    /// Keeps the groups of the patterns by which the request's locations were chosen.
    fn capture_locations(&mut self, server: &Block) {
        if let Some(groups) = self.state.path_groups.take() {
            self.state.groups = groups;
        }
        if server.locations.is_empty() && self.state.blocks.len() == 1 {
            return;
        }
        let blocks = self.state.blocks.clone();
        let outer = std::iter::once(server).chain(blocks.iter().map(|it| &**it));
        for (outer, inner) in outer.zip(&blocks) {
            let chosen = outer
                .locations
                .iter()
                .find(|(_, it)| Arc::ptr_eq(it, inner));
            if let Some((Selector::Pattern(pattern), _)) = chosen {
                self.capture(pattern, &self.state.uri.clone(), true);
            }
        }
    }

    /// A nested location's rules take the place of those round it, but no location of the host's
    /// takes the place of the Ingress's.
    fn admits(&self, client: IpAddr) -> bool {
        let declared = &self.location.declared;
        let own = &declared.settings.block;
        let is_within_own = self
            .state
            .blocks
            .first()
            .is_some_and(|it| Arc::ptr_eq(it, own));
        let mut nested = self.state.blocks.iter().skip(is_within_own.into());
        let nested = nested.rfind(|it| !it.addresses.is_empty());
        let of_host = nested
            .filter(|_| !is_within_own)
            .unwrap_or(&declared.server.block);
        // With `satisfy: any`, the Ingress's rules are one of several ways in.
        let of_ingress = nested
            .filter(|_| is_within_own)
            .or((!declared.access.any_suffices).then_some(own));
        [Some(of_host), of_ingress]
            .into_iter()
            .flatten()
            .all(|it| it.admits(client) != Some(false))
    }

    fn scope(&self) -> Scope<'_> {
        Scope::new(self.location, self.request, self.state)
    }

    fn steps(&mut self, steps: &[Step]) -> Result<Flow, Reply> {
        for step in steps {
            match self.step(step)? {
                Flow::Next => {}
                flow => return Ok(flow),
            }
        }
        Ok(Flow::Next)
    }

    fn step(&mut self, step: &Step) -> Result<Flow, Reply> {
        match step {
            Step::Set(variable, template) => {
                let value = self.scope().expand(template)?;
                self.state.set(variable, value);
                Ok(Flow::Next)
            }
            Step::If(condition, block) if self.holds(condition)? => {
                self.entered = Some(block.clone());
                self.steps(&block.steps)
            }
            Step::If(..) => Ok(Flow::Next),
            Step::Rewrite(rewrite) => self.rewrite(rewrite),
            Step::Return(answer) => Ok(Flow::Answer(self.answer(answer)?)),
            Step::Break => Ok(Flow::Break),
            Step::Closed(why) => Err(Reason::FailedClosed.with(why).into()),
        }
    }

    fn holds(&mut self, condition: &Condition) -> Result<bool, Reason> {
        let value = self.scope().value(&condition.variable).into_owned();
        let passes = match &condition.test {
            Test::IsSet => !matches!(&value[..], b"" | b"0"),
            Test::Equals(other) => value == self.scope().expand(other)?,
            Test::Matches(pattern) => {
                let is_decoded = condition.variable == Variable::Uri;
                self.capture(pattern, &String::from_utf8_lossy(&value), is_decoded)
            }
        };
        Ok(passes != condition.is_negated)
    }

    /// Returns whether the pattern matches, and then keeps its groups.
    fn capture(&mut self, pattern: &Pattern, text: &str, is_decoded: bool) -> bool {
        if !pattern.has_groups() {
            let is_match = pattern.is_match(text);
            if is_match {
                self.state.groups = Captured::default();
            }
            return is_match;
        }
        let Some(groups) = pattern.groups(text) else {
            return false;
        };
        self.state.groups = Captured::new(&groups, is_decoded);
        for name in pattern.group_names() {
            let variable = Variable::Own(name.to_ascii_lowercase().into());
            self.state
                .set(&variable, groups.named(name).unwrap_or_default().into());
        }
        true
    }

    fn rewrite(&mut self, rewrite: &Rewrite) -> Result<Flow, Reply> {
        if !self.capture(&rewrite.pattern, &self.state.uri.clone(), true) {
            return Ok(Flow::Next);
        }
        let scope = self.scope();
        let query = rewrite
            .query
            .as_ref()
            .map(|it| scope.expand_with(it, escape_query_value))
            .transpose()?;
        let kept = rewrite.keeps_query.then_some(self.state.args.as_bytes());
        let parts: Vec<_> = query
            .as_deref()
            .into_iter()
            .chain(kept)
            .filter(|it| !it.is_empty())
            .collect();
        let args = parts.join(&b'&');

        if let Then::Redirect(status) = rewrite.then {
            let mut url = scope.expand_with(&rewrite.path, |group| escape(group).into_owned())?;
            if !args.is_empty() {
                url.push(b'?');
                url.extend(args);
            }
            return Ok(Flow::Answer(redirects::to(scope, status, url)?));
        }
        let path = scope.text(&rewrite.path)?;
        // Cutting `/a` from `/a../b` must not reach above the place where the rest is put.
        if climbs(&path.replace("%2e", ".").replace("%2E", ".")) {
            return Err(Reason::BadPath.into());
        }
        let prefix = rewrite
            .prefix
            .as_ref()
            .map(|it| scope.expand(it))
            .transpose()?;
        self.state.forwarded_prefix = prefix;
        self.state.uri = path;
        self.state.set(&Variable::Args, args);
        self.has_new_path = true;
        Ok(match rewrite.then {
            Then::Last => Flow::NewMatch,
            Then::Break => Flow::Break,
            Then::Continue | Then::Redirect(_) => Flow::Next,
        })
    }

    fn answer(&self, answer: &Return) -> Result<Reply, Reason> {
        let scope = self.scope();
        let status = StatusCode::from_u16(answer.status).map_err(|_| Reason::ScriptFailed)?;
        let mut reply = Reply::new(status);
        let Some(text) = &answer.text else {
            if answer.status >= 400 {
                reply.body = Some(format!("{status}\n").into());
                reply.headers.push((
                    CONTENT_TYPE,
                    HeaderValue::from_static("text/plain; charset=utf-8"),
                ));
            }
            return Ok(reply);
        };
        if answer.is_redirect() {
            let url = scope.expand_with(text, |group| escape(group).into_owned())?;
            return redirects::to(scope, answer.status, url);
        }
        let mut blocks = self
            .state
            .blocks(self.location)
            .chain(self.entered.as_deref())
            .rev();
        let content_type = match blocks.find_map(|it| it.content_type.as_deref()) {
            Some(declared) => declared,
            // A browser must not take what a client sent for a page.
            None if text.variables().next().is_some() => "text/plain",
            None => "text/html",
        };
        reply.body = Some(scope.expand(text)?.into());
        reply
            .headers
            .extend(content_type.parse().ok().map(|it| (CONTENT_TYPE, it)));
        Ok(reply)
    }
}
