//! The chain in a member, as far as its hub may see it.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use kube::Client;
use serde_json::json;
use tombolo_api::{Change, Kind, ObjectRef, decode};
use tombolo_fleet::member::Report;
use tombolo_inspect::diagnostic::{self, Manifests};
use tombolo_inspect::explain::{Question, Step};
use tombolo_inspect::{Health, explain};
use tombolo_translate::{Config, Translator};

use super::{Answer, Args, chain};
use crate::source::{Loaded, LoadedMember};

/// `config` is the hub's own, for a member whose installation it may not look up.
pub(super) async fn ask(
    hub: &Client,
    report: &Report,
    args: &Args,
    config: &Config,
    question: &Question,
) -> Answer {
    let name = format!("{}/{}", report.namespace, report.name);
    let flags = (&args.source.installation, &args.source.translation);
    let loaded = Loaded::of_member(
        hub,
        report,
        &args.members.restrictions(),
        flags,
        config,
        false,
    )
    .await;
    let traced = loaded.and_then(|member| trace(member, question));
    let (steps, has_route) = traced.unwrap_or_else(|error| {
        let fix = format!(
            "check the member's API server, and the credentials of its {}",
            report.source
        );
        let step = Step::new(
            "member",
            Health::Broken,
            format!("the hub cannot read {name}"),
        );
        (vec![step.note(format!("{error:#}")).note(fix)], true)
    });
    Answer {
        member: Some(name),
        steps,
        has_route,
    }
}

/// Once some member has a route for the host, those that have none are not at fault.
pub(super) fn excuse_bystanders(answers: &mut [Answer], host: &str) {
    if !answers.iter().any(|it| it.has_route) {
        return;
    }
    for answer in answers
        .iter_mut()
        .filter(|it| it.member.is_some() && !it.has_route)
    {
        answer.steps.retain(|step| step.stage == "name");
        let text = format!("this member has no route for {host}");
        answer.steps.push(Step::new("route", Health::Ok, text));
    }
}

/// Returns the chain, and whether the member may have a route for the host.
fn trace(mut member: LoadedMember, question: &Question) -> Result<(Vec<Step>, bool)> {
    // Every cluster serves this kind, so being refused it tells of an older join.
    if member.unreadable.contains(&Kind::IngressClass) {
        let step = Step::new(
            "member",
            Health::Degraded,
            "the hub may not read its classes and routes",
        );
        let fix = "apply what tombolo fleet join prints to it again, or run explain with its own --context";
        return Ok((vec![step.note(fix)], true));
    }
    let unread = missing(&member.loaded.translator, &member.unreadable);
    assume_certificates(&mut member.loaded.translator, &unread)?;
    let mut steps = chain(&member.loaded, question);
    let mut is_doubtful = question.is_tls && unread.iter().any(|id| id.kind.is_secret());
    for step in steps
        .iter_mut()
        .filter(|step| step.health == Health::Broken)
    {
        let mentions = |id: &ObjectRef| {
            let mut lines = step.notes.iter().chain([&step.text]);
            lines.any(|line| line.contains(id.kind.name()) && line.contains(id.name.as_str()))
        };
        if unread.iter().any(mentions) {
            step.health = Health::Degraded;
            is_doubtful = true;
        }
    }
    if is_doubtful {
        let kinds: BTreeSet<_> = unread
            .iter()
            .map(|id| format!("{}s", id.kind.name()))
            .collect();
        let text = format!(
            "the hub may not read its {}, which are taken to be in order",
            Vec::from_iter(kinds).join(" or ")
        );
        steps.push(
            Step::new("member", Health::Degraded, text)
                .note("to check them, run explain with its own --context"),
        );
    }
    let has_route = explain::has_route(&member.loaded.translator.snapshot(), question);
    Ok((steps, has_route))
}

/// The objects that others refer to, and that only seem to be missing.
fn missing(translator: &Translator, unreadable: &[Kind]) -> BTreeSet<ObjectRef> {
    diagnostic::collect(&translator.snapshot(), &Manifests::new())
        .into_iter()
        .filter_map(|diagnostic| diagnostic.missing)
        .filter(|id| unreadable.contains(&id.kind))
        .collect()
}

/// Without a certificate a listener is not served, and the chain would end there.
fn assume_certificates(translator: &mut Translator, unread: &BTreeSet<ObjectRef>) -> Result<()> {
    let made = rcgen::generate_simple_self_signed(["unread.invalid".to_owned()])?;
    let values = json!({ "tls.crt": made.cert.pem(), "tls.key": made.signing_key.serialize_pem() });
    for id in unread.iter().filter(|id| id.kind == Kind::Secret) {
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "type": tombolo_api::keys::TLS_SECRET,
            "metadata": { "namespace": id.namespace, "name": id.name }, "stringData": values,
        });
        let object = decode::from_file(secret).ok().flatten();
        translator.apply(Change::Put(
            object.context("cannot make a stand-in certificate")?,
        ));
    }
    translator.settle();
    Ok(())
}
