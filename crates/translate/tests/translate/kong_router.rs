//! A model of Kong's default router, `traditional_compatible`, from its documentation.

use regex::Regex;
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    pub is_tls: bool,
    pub host: &'static str,
    pub method: &'static str,
    pub path: &'static str,
    pub headers: Vec<(&'static str, &'static str)>,
}

#[derive(Clone, Copy, Debug)]
pub enum Order {
    Documented,
    /// Kong 3.9 puts exact hosts and regular expressions before the count of criteria, unless that
    /// is four or more, and holds the count of headers in the same bits as `regex_priority`.
    AsBuilt,
}

pub struct Router(Vec<Route>);

pub struct Route {
    pub service: Value,
    pub route: Value,
    /// Kong splits a route by its paths, and ranks each alone.
    path: Path,
}

enum Path {
    Prefix(String),
    Regex(Regex),
}

impl Router {
    pub fn new(config: &Value) -> Self {
        let mut routes = Vec::new();
        for service in items(&config["services"]) {
            for route in items(&service["routes"]) {
                for path in texts(&route["paths"]) {
                    let path = match path.strip_prefix('~') {
                        Some(pattern) => Path::Regex(Regex::new(&format!("^{pattern}")).unwrap()),
                        None => Path::Prefix(path.to_owned()),
                    };
                    routes.push(Route {
                        service: service.clone(),
                        route: route.clone(),
                        path,
                    });
                }
            }
        }
        Self(routes)
    }

    /// The routes that Kong may choose. Among equals its choice is arbitrary.
    pub fn choose(&self, request: &Request, order: Order) -> Vec<&Route> {
        let mut matching: Vec<_> = self.0.iter().filter(|it| it.matches(request)).collect();
        let best = matching.iter().map(|it| it.rank(order)).max();
        matching.retain(|it| Some(it.rank(order)) == best);
        matching
    }
}

impl Route {
    /// The protocols play no part. They are looked at once a route is chosen.
    fn matches(&self, request: &Request) -> bool {
        let any = |field: &str, fits: &dyn Fn(&str) -> bool| {
            self.route[field].is_null() || texts(&self.route[field]).any(fits)
        };
        let is_host = |host: &str| match host.strip_prefix('*') {
            Some(suffix) => request.host.ends_with(suffix),
            None => request.host == host,
        };
        let has_header = |(name, values): (&String, &Value)| {
            let sent = request.headers.iter().filter(|(sent, _)| sent == name);
            sent.map(|(_, value)| value.to_lowercase()).any(|value| {
                texts(values)
                    .map(str::to_lowercase)
                    .any(|wanted| match wanted.strip_prefix("~*") {
                        Some(pattern) => Regex::new(pattern).unwrap().is_match(&value),
                        None => wanted == value,
                    })
            })
        };
        let path = request.path.replace("%20", " ");
        let is_path = match &self.path {
            Path::Prefix(prefix) => path.starts_with(prefix),
            Path::Regex(regex) => regex.is_match(&path),
        };
        is_path
            && any("hosts", &is_host)
            && any("methods", &|method| method == request.method)
            && (!request.is_tls || any("snis", &is_host))
            && self.route["headers"]
                .as_object()
                .into_iter()
                .flatten()
                .all(has_header)
    }

    fn rank(&self, order: Order) -> [u64; 6] {
        let has = |field: &&str| !self.route[field].is_null();
        let criteria = ["hosts", "paths", "methods", "headers", "snis"]
            .into_iter()
            .filter(has)
            .count() as u64;
        let is_exact =
            u64::from(has(&"hosts") && texts(&self.route["hosts"]).all(|it| !it.contains('*')));
        let headers = self.route["headers"]
            .as_object()
            .map_or(0, |it| it.len() as u64);
        let (is_regex, priority, length) = match &self.path {
            Path::Prefix(prefix) => (0, 0, prefix.len() as u64),
            Path::Regex(_) => (1, self.route["regex_priority"].as_u64().unwrap_or(0), 0),
        };
        assert!(priority < 1024);
        let shared = (headers << 1) | priority;
        match order {
            Order::Documented => [criteria, is_exact, headers, is_regex, priority, length],
            Order::AsBuilt if criteria >= 4 => [2, 0, 0, criteria, shared, length],
            Order::AsBuilt => [is_exact, is_regex, 0, criteria, shared, length],
        }
    }
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn texts(list: &Value) -> impl Iterator<Item = &str> {
    items(list).filter_map(Value::as_str)
}
