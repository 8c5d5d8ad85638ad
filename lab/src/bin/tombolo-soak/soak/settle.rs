//! Checks that all that is written and served follows from the current objects.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tombolo_lab::{eventually, eventually_within};

use super::churn::NAMES;
use super::client::{Client, resolve};
use super::objects::{self, Kind, edit_of, hostname, text};
use super::replica::Replica;
use super::world::{GATEWAY_ADDRESSES, MEMBERS, Site, WEST_NAME, World};

/// Longer than the longest wait between two tries of a write, and than a token file is kept.
const PATIENCE: Duration = Duration::from_secs(120);
pub const CANARY: &str = "canary";

type Objects = BTreeMap<String, Value>;

/// Makes edits that need every controller and replica at work, and waits until everything is in
/// step.
pub fn catch_up(world: &World<'_>) -> Result<()> {
    static EDITS: AtomicU64 = AtomicU64::new(0);
    let edit = EDITS.fetch_add(1, Relaxed);
    eventually("the canaries to be accepted", || {
        let hub = &world.hub.api;
        hub.apply(
            objects::PLACED_ROUTE,
            CANARY,
            objects::placed(CANARY, None, objects::route(CANARY, edit)),
        )?;
        hub.apply(
            objects::PLACED_MAP,
            CANARY,
            objects::placed(CANARY, None, objects::map(edit)),
        )?;
        world.members.iter().try_for_each(|member| {
            member
                .api
                .apply(objects::DNS_SLICE, CANARY, objects::dns_slice(CANARY, edit))?;
            member
                .api
                .apply(objects::GRPC_ROUTE, CANARY, objects::grpc_route(edit))
        })
    })?;
    eventually_within(PATIENCE, "everything to be in step", || check(world))
}

/// Replaces every replica. The new ones translate from scratch, and must serve and want what the
/// old ones did.
pub fn compare_with_fresh_replicas(world: &World<'_>) -> Result<String> {
    const QUIET: Duration = Duration::from_secs(3);
    let at_rest = || {
        eventually("the clusters to come to rest", || {
            let before = picture(world)?;
            std::thread::sleep(QUIET);
            check(world)?;
            same("what is stored and served", &picture(world)?, &before).map(|()| before)
        })
    };
    let old = at_rest()?;
    world.start_all_replicas()?;
    world
        .sites()
        .try_for_each(|site| world.leader(site).map(drop))?;
    at_rest()?;
    eventually("new replicas to agree with the old", || {
        same("what is stored and served", &picture(world)?, &old)
    })?;
    Ok(format!(
        "new replicas agree with the old on {} objects and answers",
        old.len()
    ))
}

fn check(world: &World<'_>) -> Result<()> {
    let routes = world.hub.api.list(objects::PLACED_ROUTE)?;
    let maps = world.hub.api.list(objects::PLACED_MAP)?;
    for (name, object) in routes.iter().chain(&maps) {
        let metadata = &object["metadata"];
        let status = &object["status"];
        ensure!(
            metadata["deletionTimestamp"].is_null(),
            "the hub's {} {name} is stuck: {status}",
            object["kind"]
        );
        let is_current =
            status["status"] == "Created" && status["observedGeneration"] == metadata["generation"];
        ensure!(
            is_current,
            "the hub's {} {name} has the status {status}",
            object["kind"]
        );
    }
    for member in &world.members {
        let attempt = || {
            check_copies(member, objects::ROUTE, &routes)?;
            check_copies(member, objects::CONFIG_MAP, &maps)?;
            check_controller(member)?;
            check_replicas(member, &routes)
        };
        attempt().with_context(|| format!("in {}", member.name))?;
    }
    Ok(())
}

fn check_copies(member: &Site, kind: Kind, on_hub: &Objects) -> Result<()> {
    let is_wanted = |object: &Value| {
        object["spec"]["cluster"]
            .as_str()
            .is_none_or(|only| only == member.name)
    };
    let present = member.api.list(kind)?;
    same(
        &format!("the copies of {}", kind.plural),
        &edits(&present, |object| {
            object["metadata"]["annotations"]["tombolo.dev/owner"].is_string()
        }),
        &edits(on_hub, is_wanted),
    )
}

/// Statuses are current, and each Gateway has its Service and slice, and nothing else has.
fn check_controller(member: &Site) -> Result<()> {
    let gateways = member.api.list(objects::GATEWAY)?;
    let routes = [
        member.api.list(objects::ROUTE)?,
        member.api.list(objects::GRPC_ROUTE)?,
    ];
    for (name, object) in routes.iter().flatten().chain(&gateways) {
        let status = object
            .pointer("/status/parents/0")
            .unwrap_or(&object["status"]);
        let is_current = status["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|condition| {
                (&condition["type"], &condition["status"]) == (&json!("Accepted"), &json!("True"))
                    && condition["observedGeneration"] == object["metadata"]["generation"]
            });
        ensure!(
            is_current,
            "{} {name} has the status {status}",
            object["kind"]
        );
    }
    let port = |(name, gateway): (&String, &Value)| {
        (
            name.clone(),
            format!("tcp-{}", gateway["spec"]["listeners"][0]["port"]),
        )
    };
    let wanted = gateways.iter().map(port).collect();
    for (kind, place) in [
        (objects::SERVICE, "/spec/ports/0/name"),
        (objects::SLICE, "/ports/0/name"),
    ] {
        let made = member.api.list(kind)?.into_values().filter_map(|object| {
            let gateway =
                object["metadata"]["labels"]["gateway.networking.k8s.io/gateway-name"].as_str()?;
            Some((gateway.to_owned(), text(object.pointer(place)?).to_owned()))
        });
        same(
            &format!("the Gateways' {}", kind.plural),
            &made.collect(),
            &wanted,
        )?;
    }
    Ok(())
}

fn check_replicas(member: &Site, placed: &Objects) -> Result<()> {
    let routes = member.api.list(objects::ROUTE)?;
    let slices = member.api.list(objects::DNS_SLICE)?;
    let own = MEMBERS
        .iter()
        .position(|name| *name == member.name)
        .context("it is no member")?;
    let mut wanted = BTreeMap::new();
    for name in route_names() {
        let answer = routes
            .get(&name)
            .map_or("404".to_owned(), |route| format!("200 {}", edit_of(route)));
        wanted.insert(format!("GET {}", hostname(&name)), answer);
        let gateway = if routes.contains_key(&name) {
            Some(own)
        } else {
            placed.get(&name).map(|_| 1 - own)
        };
        wanted.insert(
            format!("A {}", hostname(&name)),
            gateway.map_or("", |at| GATEWAY_ADDRESSES[at]).to_owned(),
        );
    }
    for name in slice_names() {
        let address = slices
            .get(&name)
            .map_or("", |slice| text(&slice["endpoints"][0]["addresses"][0]));
        wanted.insert(format!("A {name}.xcc.test"), address.to_owned());
    }
    wanted.insert(format!("A {WEST_NAME}"), GATEWAY_ADDRESSES[1].to_owned());
    let endpoints = member.api.list(objects::SLICE)?["shop"]["endpoints"].clone();
    let listed: BTreeSet<_> = endpoints
        .as_array()
        .into_iter()
        .flatten()
        .map(|it| text(&it["addresses"][0]))
        .collect();
    for replica in member.servers() {
        let (answers, backends) = served(replica)?;
        same(
            &format!("the answers of {}", replica.name),
            &answers,
            &wanted,
        )?;
        ensure!(
            backends.iter().all(|it| listed.contains(it.as_str())),
            "{} uses {backends:?}",
            replica.name
        );
    }
    Ok(())
}

/// A replica's answer for every name that an object could have, and the backends that gave them.
fn served(replica: &Replica) -> Result<(BTreeMap<String, String>, BTreeSet<String>)> {
    let mut client = Client::new(replica.gateway());
    let mut answers = BTreeMap::new();
    let mut backends = BTreeSet::new();
    let hosts: Vec<_> = route_names().map(|name| hostname(&name)).collect();
    for host in &hosts {
        let answer = client.get(host, "/")?;
        let edit = answer
            .headers()
            .get(objects::EDIT_HEADER)
            .map_or(Ok(""), |edit| edit.to_str())?;
        answers.insert(
            format!("GET {host}"),
            format!("{} {edit}", answer.status().as_u16())
                .trim()
                .to_owned(),
        );
        backends.extend(answer.status().is_success().then(|| answer.into_body()));
    }
    for name in hosts
        .into_iter()
        .chain(slice_names().map(|name| name + ".xcc.test"))
        .chain([WEST_NAME.to_owned()])
    {
        answers.insert(
            format!("A {name}"),
            resolve(replica.dns(), &name)?.join(" "),
        );
    }
    Ok((answers, backends))
}

/// Every object that tombolo writes to, and all that each replica serves.
fn picture(world: &World<'_>) -> Result<Objects> {
    use objects::*;
    let on_hub = [PLACED_ROUTE, PLACED_MAP, GATEWAY_DNS].map(|kind| (&world.hub, kind));
    let kinds = [
        GATEWAY, ROUTE, GRPC_ROUTE, CONFIG_MAP, SERVICE, SLICE, DNS_SLICE,
    ];
    let mut picture = Objects::new();
    for (site, kind) in world
        .members
        .iter()
        .flat_map(|member| kinds.map(|kind| (member, kind)))
        .chain(on_hub)
    {
        for (name, mut object) in site.api.list(kind)? {
            remove_history(&mut object);
            picture.insert(
                format!(
                    "{} {} {}/{name}",
                    site.name, kind.plural, object["metadata"]["namespace"]
                ),
                object,
            );
        }
    }
    for replica in world.members.iter().flat_map(Site::servers) {
        let answers = served(replica)?
            .0
            .into_iter()
            .chain([("ports".to_owned(), replica.admin("/listenz")?)]);
        picture.extend(
            answers
                .map(|(question, answer)| (format!("{} {question}", replica.name), answer.into())),
        );
    }
    Ok(picture)
}

fn remove_history(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| {
                !["resourceVersion", "managedFields", "lastTransitionTime"].contains(&name.as_str())
            });
            fields.values_mut().for_each(remove_history);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_history),
        _ => {}
    }
}

fn route_names() -> impl Iterator<Item = String> {
    family("placed")
        .chain(family("local"))
        .chain(["shop", CANARY].map(str::to_owned))
}

fn slice_names() -> impl Iterator<Item = String> {
    family("name").chain([CANARY.to_owned()])
}

fn family(stem: &str) -> impl Iterator<Item = String> {
    (0..NAMES).map(move |number| format!("{stem}-{number}"))
}

fn edits(objects: &Objects, counts: impl Fn(&Value) -> bool) -> BTreeMap<String, String> {
    let counted = objects.iter().filter(|(_, object)| counts(object));
    counted
        .map(|(name, object)| (name.clone(), edit_of(object).to_owned()))
        .collect()
}

fn same<V: PartialEq + Debug>(
    what: &str,
    found: &BTreeMap<String, V>,
    wanted: &BTreeMap<String, V>,
) -> Result<()> {
    for key in found.keys().chain(wanted.keys()) {
        let found = found.get(key);
        let wanted = wanted.get(key);
        ensure!(
            found == wanted,
            "among {what}, {key} is {found:?} and should be {wanted:?}"
        );
    }
    Ok(())
}
