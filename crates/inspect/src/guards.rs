//! What restricts a route, in a few words each.

use tombolo_model::nginx::{self, Location};
use tombolo_model::{Authentication, Check, Guard, Route, Rule};

/// In the order in which a request meets them. One that covers only some rules names the first path
/// of each.
pub fn of_route(route: &Route) -> Vec<String> {
    const MAX_PATHS: usize = 3;
    let mut guards: Vec<(&str, Vec<&Rule>)> = Vec::new();
    for rule in &route.rules {
        for name in of_rule(rule) {
            match guards.iter_mut().find(|(known, _)| *known == name) {
                Some((_, rules)) if rules.last().is_some_and(|it| std::ptr::eq(*it, rule)) => {}
                Some((_, rules)) => rules.push(rule),
                None => guards.push((name, vec![rule])),
            }
        }
    }
    let describe = |(name, rules): (&str, Vec<&Rule>)| {
        if rules.len() == route.rules.len() {
            return name.to_owned();
        }
        if rules.len() > MAX_PATHS {
            return format!("{name} on {} of {} rules", rules.len(), route.rules.len());
        }
        let paths: Vec<_> = rules.iter().map(|it| it.declared_path().as_str()).collect();
        format!("{name} on {}", paths.join(", "))
    };
    guards.into_iter().map(describe).collect()
}

fn of_rule(rule: &Rule) -> Vec<&str> {
    let policy = rule.policy();
    let mut names = Vec::from_iter(rule.failure.as_ref().map(|_| "closed"));
    for (at, check) in policy.checks() {
        match check {
            Check::Closed(_) => names.push("closed"),
            Check::Guard(Guard::Sources(_)) => names.push("source list"),
            Check::Guard(Guard::MaxBodyBytes(_)) => names.push("body limit"),
            Check::Guard(Guard::PlainHttp(_)) => names.push("HTTPS"),
            Check::RateLimit(_) => names.push("rate limit"),
            Check::Claims => names.push("claims"),
            Check::Authentication => {
                let owner = at.iter().map(|at| &policy.attached[*at].policy);
                for it in owner.flat_map(|it| &it.authentication) {
                    names.push(method(it));
                }
            }
            Check::Nginx(check) => {
                if let Some(location) = &policy.nginx {
                    names.extend(of_location(location, check));
                }
            }
            Check::Preflight => {}
        }
    }
    let plugins = policy.plugins.iter().filter(|it| it.restricts_access());
    names.extend(plugins.map(|it| it.name.as_str()));
    names
}

fn method(method: &Authentication) -> &'static str {
    match method {
        Authentication::Basic(_) => "password",
        Authentication::ApiKey(_) => "API key",
        Authentication::Jwt(_) => "JWT",
        Authentication::Oidc(_) => "login",
        Authentication::External(_) => "auth server",
    }
}

fn of_location(location: &Location, check: nginx::Check) -> Vec<&'static str> {
    let Location {
        settings,
        server,
        access,
        ..
    } = location;
    let limits = &settings.limits;
    let candidates = match check {
        nginx::Check::Client => vec![
            ("block list", settings.global.iter().any(|it| it.blocks())),
            ("client certificate", !access.certificates.is_empty()),
        ],
        nginx::Check::Script => vec![(
            "snippet",
            settings.block.restricts_access || server.block.restricts_access,
        )],
        nginx::Check::Limits => vec![(
            "rate limit",
            !limits.rates.is_empty() || limits.at_once.is_some(),
        )],
        nginx::Check::Access => vec![
            ("source list", access.sources.is_some()),
            ("password", access.password.is_some()),
            ("auth server", access.external.is_some()),
        ],
    };
    let set = candidates.into_iter().filter(|(_, is_set)| *is_set);
    set.map(|(name, _)| name).collect()
}
