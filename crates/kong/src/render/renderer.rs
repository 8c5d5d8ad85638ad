//! Renders one Model after another, and redoes only what has changed between them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem::take;
use std::sync::Arc;

use tombolo_model::{Model, Origin, Route, Str};

use super::certificates::{self, Served};
use super::entry::{Claim, Entry};
use super::listeners::{Host, Listeners, covering};
use super::plan::{self, Plan};
use super::routes::{self, Routes};
use super::services::{Service, ServiceSpec};
use super::table::Table;
use super::{Caveats, Exclusions, Rendered, exclusions, plugin, streams};

#[derive(Default)]
pub struct Renderer {
    listeners: Listeners,
    plans: HashMap<Origin, Planned>,
    tables: HashMap<Host, Arranged>,
    routes: HashMap<Origin, Emitted>,
    services: HashMap<String, Arc<Service>>,
    certificates: HashMap<Origin, (Served, String)>,
    consumers: super::consumers::Consumers,
    steps: usize,
}

struct Planned {
    /// As the Model has it.
    source: Arc<Route>,
    /// Why it is left out: for what Kong has rejected, or for what it is sure to.
    rejection: Option<Str>,
    refusal: Option<Str>,
    plan: Arc<Plan>,
}

struct Arranged {
    claims: Vec<Arc<Claim>>,
    wider: Vec<Arc<Table>>,
    table: Arc<Table>,
}

struct Emitted {
    plan: Arc<Plan>,
    entries: Vec<Entry>,
    routes: Arc<Routes>,
}

impl Renderer {
    /// Leaves out the `excluded` objects, and every route that depends on one.
    pub fn render(&mut self, model: &Model, excluded: &Exclusions) -> Rendered {
        let mut left_out = excluded.clone();
        let mut caveats = Caveats::default();

        let mut plans = self.plan(model, &mut left_out);
        let stream_plans: Vec<&Plan> = plans
            .iter()
            .map(AsRef::as_ref)
            .filter(|it| it.is_stream())
            .collect();
        let outranked: HashSet<Origin> = streams::outranked(&stream_plans, &mut caveats)
            .into_iter()
            .cloned()
            .collect();
        plans.retain(|plan| !outranked.contains(&plan.route.origin));
        let tables = self.arrange(&plans);
        let routes = self.emit(&plans, &tables);

        // Ingresses share a service. The oldest decides what it is like.
        let mut by_service = BTreeMap::<&str, (&ServiceSpec, Vec<&str>)>::new();
        for (plan, routes) in plans.iter().zip(&routes) {
            caveats.extend(&plan.caveats);
            for route in &routes.routes {
                let new = || (&plan.services[&route.service], Vec::new());
                by_service
                    .entry(&route.service)
                    .or_insert_with(new)
                    .1
                    .push(&route.json);
            }
        }
        let services = self.services(by_service.values().map(|(spec, _)| *spec), model, excluded);
        let mut policies = BTreeMap::new();
        for (service, (spec, _)) in services.iter().zip(by_service.values()) {
            caveats.extend(&service.caveats);
            if let Some(policy) = &service.policy {
                policies.extend(
                    spec.upstream_ids()
                        .map(|id| (id.service.clone(), policy.clone())),
                );
            }
        }
        for table in &tables {
            caveats.extend(&table.caveats);
        }
        let served = certificates::choose(
            model,
            plans.iter().map(|it| &*it.route),
            excluded,
            &mut caveats,
        );
        let secrets = self.certificates(served);

        let with_routes: Vec<String> = services
            .iter()
            .zip(by_service.values())
            .map(|(it, (_, routes))| with_list(it.service.clone(), "routes", routes))
            .collect();
        let mut by_upstream = Vec::from_iter(&services);
        by_upstream.sort_by_key(|it| it.upstream_name());
        let mut upstreams: Vec<&str> = by_upstream.iter().map(|it| &*it.upstream).collect();
        if upstreams.is_empty() {
            // Kong takes an empty configuration for none at all, and would never turn ready.
            upstreams.push(r#"{"name":"kong"}"#);
        }
        let global: Vec<String> = model
            .kong
            .global_plugins
            .iter()
            .map(|it| plugin(it, &[]))
            .collect();
        let of_services = services.iter().map(|it| &it.plugins);
        let named: Vec<_> = of_services
            .chain(routes.iter().map(|it| &it.plugins))
            .collect();
        let mut clients = self.consumers.render(model, excluded, &mut self.steps);
        for scoped in named.iter().flat_map(|it| &it.for_some) {
            clients.add_scoped(scoped);
        }
        let plugins: Vec<&String> = named
            .iter()
            .flat_map(|it| &it.for_all)
            .chain(&global)
            .chain(&clients.plugins)
            .collect();
        let certificates: Vec<&String> =
            secrets.iter().map(|it| &self.certificates[it].1).collect();

        let config = String::from(r#"{"_format_version":"3.0"}"#);
        let config = with_list(config, "services", &with_routes);
        let config = with_list(config, "upstreams", &upstreams);
        let config = with_list(config, "plugins", &plugins);
        let config = with_list(config, "consumers", &clients.consumers);
        let config = with_list(config, "consumer_groups", &clients.groups);
        Rendered {
            config: with_list(config, "certificates", &certificates),
            left_out,
            policies,
            caveats,
            steps: take(&mut self.steps),
        }
    }

    /// Returns the plans, oldest first, and adds the routes that must go to `left_out`.
    fn plan(&mut self, model: &Model, left_out: &mut Exclusions) -> Vec<Arc<Plan>> {
        let excluded = left_out.clone();
        let listeners = Listeners::of(model);
        let has_same_listeners = listeners == self.listeners;
        self.listeners = listeners;

        let mut previous = take(&mut self.plans);
        self.plans.reserve(previous.len());
        let mut plans = Vec::new();
        for (origin, route) in &model.routes {
            if excluded.contains_key(origin) {
                continue;
            }
            let is_current = |known: &Planned| {
                let attachment = &known.plan.attachment;
                Arc::ptr_eq(&known.source, route)
                    && (has_same_listeners || *attachment == self.listeners.of_route(route))
                    && known.rejection == exclusions::cause(model, route, attachment, &excluded)
            };
            let planned = previous
                .remove(origin)
                .filter(is_current)
                .unwrap_or_else(|| {
                    self.steps += 1;
                    Planned::new(model, route, &self.listeners, &excluded)
                });
            if let Some(why) = planned.rejection.as_ref().or(planned.refusal.as_ref()) {
                left_out.insert(origin.clone(), why.clone());
            }
            if !planned.plan.attachment.listeners.is_empty() {
                plans.push(planned.plan.clone());
            }
            self.plans.insert(origin.clone(), planned);
        }
        plans.sort_by(|a, b| age(&a.route).cmp(&age(&b.route)));
        plans
    }

    /// Returns the table of each host.
    fn arrange(&mut self, plans: &[Arc<Plan>]) -> Vec<Arc<Table>> {
        let mut by_host = HashMap::<&Host, Vec<Arc<Claim>>>::new();
        for claim in plans.iter().flat_map(|plan| &plan.claims) {
            by_host.entry(&claim.host).or_default().push(claim.clone());
        }
        // A host comes after all that cover it.
        let mut by_host = Vec::from_iter(by_host);
        by_host
            .sort_by_key(|(host, _)| host.as_ref().map(|it| (!it.starts_with('*'), it.len(), it)));
        let has_wildcards = by_host
            .iter()
            .any(|(host, _)| host.as_ref().is_some_and(|it| it.starts_with('*')));

        let mut previous = take(&mut self.tables);
        self.tables.reserve(previous.len());
        let mut tables = Vec::new();
        for (host, claims) in by_host {
            let covering = if has_wildcards {
                covering(host)
            } else {
                vec![None]
            };
            let wider: Vec<Arc<Table>> = covering
                .iter()
                .filter_map(|it| Some(self.tables.get(it)?.table.clone()))
                .collect();
            let is_current = |known: &Arranged| {
                are_same(&known.claims, &claims) && are_same(&known.wider, &wider)
            };
            let arranged = previous.remove(host).filter(is_current).unwrap_or_else(|| {
                self.steps += 1;
                let table = Arc::new(Table::new(host, claims.clone(), &wider));
                Arranged {
                    claims,
                    wider,
                    table,
                }
            });
            tables.push(arranged.table.clone());
            self.tables.insert(host.clone(), arranged);
        }
        tables
    }

    /// Returns Kong's routes for each plan.
    fn emit(&mut self, plans: &[Arc<Plan>], tables: &[Arc<Table>]) -> Vec<Arc<Routes>> {
        let mut by_route = HashMap::<&Origin, Vec<&Entry>>::with_capacity(plans.len());
        for entry in tables.iter().flat_map(|table| table.entries()) {
            by_route
                .entry(entry.claim.origin())
                .or_default()
                .push(entry);
        }

        let mut previous = take(&mut self.routes);
        self.routes.reserve(previous.len());
        let mut names = HashSet::<String>::with_capacity(plans.len());
        let mut all = Vec::new();
        for plan in plans {
            let origin = &plan.route.origin;
            let entries = by_route.remove(origin).unwrap_or_default();
            let is_current = |known: &Emitted| {
                Arc::ptr_eq(&known.plan, plan) && known.entries.iter().eq(entries.iter().copied())
            };
            let emitted = previous
                .remove(origin)
                .filter(is_current)
                .unwrap_or_else(|| {
                    self.steps += 1;
                    let entries: Vec<Entry> = entries.into_iter().cloned().collect();
                    let routes = Arc::new(routes::render(plan, &entries, &|_| false));
                    Emitted {
                        plan: plan.clone(),
                        entries,
                        routes,
                    }
                });
            let mut routes = emitted.routes.clone();
            // Dots in objects' names let two objects give one name.
            if routes.routes.iter().any(|it| names.contains(&it.name)) {
                routes = Arc::new(routes::render(plan, &emitted.entries, &|it| {
                    names.contains(it)
                }));
            }
            names.extend(routes.routes.iter().map(|it| it.name.clone()));
            all.push(routes);
            self.routes.insert(origin.clone(), emitted);
        }
        all
    }

    fn services<'a>(
        &mut self,
        specs: impl Iterator<Item = &'a ServiceSpec>,
        model: &Model,
        excluded: &Exclusions,
    ) -> Vec<Arc<Service>> {
        let mut previous = take(&mut self.services);
        self.services.reserve(previous.len());
        let mut all = Vec::new();
        for spec in specs {
            let known = previous.remove(&spec.name);
            let service = known
                .filter(|it| it.is_current(spec, model, excluded))
                .unwrap_or_else(|| {
                    self.steps += 1;
                    Arc::new(Service::new(spec, model, excluded))
                });
            all.push(service.clone());
            self.services.insert(spec.name.clone(), service);
        }
        all
    }

    /// Returns the Secrets in order.
    fn certificates(&mut self, served: BTreeMap<Origin, Served>) -> Vec<Origin> {
        let secrets = served.keys().cloned().collect();
        let mut previous = take(&mut self.certificates);
        for (secret, served) in served {
            let known = previous
                .remove(&secret)
                .filter(|(known, _)| *known == served);
            let rendered = known.unwrap_or_else(|| {
                self.steps += 1;
                let json = served.render(&secret);
                (served, json)
            });
            self.certificates.insert(secret, rendered);
        }
        secrets
    }
}

impl Planned {
    fn new(
        model: &Model,
        route: &Arc<Route>,
        listeners: &Listeners,
        excluded: &Exclusions,
    ) -> Self {
        let attachment = listeners.of_route(route);
        let rejection = exclusions::cause(model, route, &attachment, excluded);
        let refusal = plan::refusal(route);
        let served = match rejection.as_ref().or(refusal.as_ref()) {
            Some(why) => exclusions::closed(route, why),
            None => route.clone(),
        };
        Self {
            source: route.clone(),
            rejection,
            refusal,
            plan: Arc::new(Plan::new(served, attachment)),
        }
    }
}

fn age(route: &Route) -> impl Ord {
    (route.created, &route.origin.namespace, &route.origin.name)
}

fn are_same<T>(a: &[Arc<T>], b: &[Arc<T>]) -> bool {
    a.iter().map(Arc::as_ptr).eq(b.iter().map(Arc::as_ptr))
}

/// Adds a list, unless it is empty, to an object that has some field already. All are JSON.
fn with_list(mut object: String, field: &str, items: &[impl AsRef<str>]) -> String {
    if items.is_empty() {
        return object;
    }
    object.pop();
    object += &format!(",\"{field}\":[");
    for item in items {
        object += item.as_ref();
        object.push(',');
    }
    object.pop();
    object + "]}"
}
