//! What is sent for a Model, and what a subscriber makes of it.

use std::sync::Arc;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tombolo_feed::{DecodeError, Decoder, Edition, Encoder, Roles};
use tombolo_model::Route;

use crate::*;

const GUARD: &str = "nginx.ingress.kubernetes.io/whitelist-source-range: 10.0.0.0/8";

fn whole(roles: Roles, edition: &Edition) -> String {
    let mut encoder = Encoder::new(roles);
    encoder.update(edition).unwrap();
    text(&encoder.catch_up(None).unwrap())
}

fn decode(stream: &str) -> Edition {
    let mut decoder = Decoder::default();
    assert_eq!(decoder.read(stream.as_bytes()), Ok(true));
    decoder.edition().unwrap().clone()
}

fn route<'e>(edition: &'e Edition, name: &str) -> &'e Route {
    edition
        .model
        .routes
        .values()
        .find(|it| it.origin.name == name)
        .unwrap()
}

#[test]
fn any_run_of_models_arrives_as_it_left_however_the_stream_is_cut_up() {
    let mut files: Vec<_> = std::fs::read_dir(cases())
        .unwrap()
        .map(|it| it.unwrap().path())
        .collect();
    files.retain(|it| it.extension().is_some_and(|it| it == "yaml"));
    files.sort();
    let editions: Vec<_> = files
        .iter()
        .map(|it| apply(&mut translator(), &std::fs::read_to_string(it).unwrap()))
        .collect();
    assert!(editions.len() > 20);

    let mut random = StdRng::seed_from_u64(1);
    let mut encoder = Encoder::new(BOTH);
    let mut decoder = Decoder::default();
    let shuffled: Vec<_> = (0..100)
        .map(|_| editions.choose(&mut random).unwrap())
        .collect();
    for edition in editions.iter().chain(shuffled) {
        for piece in encoder
            .update(edition)
            .unwrap()
            .concat()
            .chunks(random.random_range(1..2000))
        {
            decoder.read(piece).unwrap();
        }
        assert_eq!(decoder.edition(), Some(edition));
        // So no part is left over, and a subscriber can move to any replica with the same Model.
        assert_eq!(text(&encoder.catch_up(None).unwrap()), whole(BOTH, edition));
    }
}

#[test]
fn a_change_costs_the_same_among_few_routes_and_many_and_a_certificate_is_sent_once() {
    let cost = |routes: usize| {
        let mut translator = translator();
        let manifests: String = (0..routes)
            .map(|n| ingress(&format!("app-{n}"), "", 1))
            .collect();
        let mut encoder = Encoder::new(PROXY);
        let first = text(
            &encoder
                .update(&apply(&mut translator, &(manifests + &certificate())))
                .unwrap(),
        );
        assert_eq!(first.matches("\"chain\"").count(), 1);
        let change = text(
            &encoder
                .update(&apply(&mut translator, &ingress("new", "", 1)))
                .unwrap(),
        );
        assert!(!change.contains("\"chain\""), "{change}");
        change
            .lines()
            .filter(|line| !line.contains("\"commit\""))
            .map(str::len)
            .sum::<usize>()
    };
    assert_eq!(cost(3), cost(300));
}

#[test]
fn what_rules_share_is_sent_once_and_shared_again() {
    let stream = whole(
        PROXY,
        &apply(&mut translator(), &ingress("shop", GUARD, 50)),
    );
    assert_eq!(stream.matches("10.0.0.0/8").count(), 1);
    let edition = decode(&stream);
    let [first, .., last] = &route(&edition, "shop").rules[..] else {
        panic!("too few rules")
    };
    assert!(Arc::ptr_eq(
        first.policy.as_ref().unwrap(),
        last.policy.as_ref().unwrap()
    ));
}

#[test]
fn a_dns_server_gets_names_and_no_key_and_a_proxy_no_names() {
    let edition = apply(
        &mut translator(),
        &(ingress("shop", "", 1) + &certificate()),
    );
    let stream = whole(DNS, &edition);
    assert!(
        stream.contains("shop.apps.test") && !stream.contains("\"part\""),
        "{stream}"
    );
    let names = tombolo_model::Model {
        dns: edition.model.dns.clone(),
        ..Default::default()
    };
    assert_eq!(*decode(&stream).model, names);
    assert!(decode(&whole(PROXY, &edition)).model.dns.names.is_empty());
}

#[test]
fn a_rule_with_a_guard_that_is_unknown_or_cannot_be_read_is_closed_and_the_others_serve() {
    let edition = apply(
        &mut translator(),
        &(ingress("guarded", GUARD, 1) + &ingress("open", "", 1)),
    );
    let stream = whole(PROXY, &edition);
    for (known, newer, why) in [
        ("\"needs\":[\"sources\"", "\"needs\":[\"retina\"", "retina"),
        ("10.0.0.0/8", "the moon", "too old"),
    ] {
        assert!(stream.contains(known));
        let read = decode(&stream.replace(known, newer));
        let rule = &route(&read, "guarded").rules[0];
        assert!(
            rule.failure.as_ref().is_some_and(|it| it.contains(why)),
            "{rule:?}"
        );
        assert!(rule.backends.is_empty());
        assert_eq!(
            (&rule.host, &rule.matches),
            (
                &Some("guarded.apps.test".into()),
                &route(&edition, "guarded").rules[0].matches
            )
        );
        assert_eq!(route(&read, "open"), route(&edition, "open"));
    }
}

#[test]
fn an_upstream_or_a_gateway_with_an_unknown_guard_is_closed() {
    let stream = whole(PROXY, &apply(&mut translator(), &ingress("shop", "", 1)));
    let newer = |section: &str| {
        decode(&stream.replace(
            &format!("\"section\":\"{section}\""),
            &format!("\"section\":\"{section}\",\"needs\":[\"retina\"]"),
        ))
        .model
    };
    assert!(
        newer("upstream")
            .upstreams
            .values()
            .next()
            .unwrap()
            .failure
            .is_some()
    );
    assert!(newer("gateway").gateways.is_empty());
}

#[test]
fn fields_sections_and_operations_of_a_later_release_are_passed_over() {
    let edition = apply(&mut translator(), &ingress("shop", GUARD, 1));
    let later = "{\"op\":\"sing\"}\n{\"op\":\"put\",\"section\":\"song\",\"key\":\"a\",\"value\":1}\n{\"op\":\"commit\"";
    let stream = whole(BOTH, &edition)
        .replace("{\"op\":\"commit\"", later)
        .replace("\"index\":", "\"tune\":[1],\"index\":");
    assert_eq!(decode(&stream), edition);
}

#[test]
fn a_stream_that_breaks_off_changes_nothing_and_is_not_resumed() {
    let mut translator = translator();
    let mut encoder = Encoder::new(BOTH);
    let first = apply(&mut translator, &ingress("one", "", 1));
    let mut decoder = Decoder::default();
    decoder
        .read(&encoder.update(&first).unwrap().concat())
        .unwrap();
    assert_eq!(
        encoder.catch_up(decoder.greet(BOTH).digest).unwrap().len(),
        1
    );

    let change = encoder
        .update(&apply(&mut translator, &ingress("two", "", 1)))
        .unwrap()
        .concat();
    assert_eq!(decoder.read(&change[..change.len() - 2]), Ok(false));
    assert_eq!(decoder.edition(), Some(&first));
    assert_eq!(decoder.greet(BOTH).digest, None);
}

#[test]
fn an_endless_line_is_refused() {
    let mut decoder = Decoder::default();
    let piece = vec![b' '; 1 << 20];
    let refusal = (0..100).find_map(|_| decoder.read(&piece).err());
    assert_eq!(refusal, Some(DecodeError::LongLine));
    assert_eq!(
        Decoder::default().read(b"key\n"),
        Err(DecodeError::Malformed)
    );
}
