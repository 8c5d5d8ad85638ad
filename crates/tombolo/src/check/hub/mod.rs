//! `tombolo check` on a hub's manifests: what is wrong with them, and what each member would make of
//! them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use anyhow::{Result, anyhow};
use kube::Client;
use serde_json::{Value, json};
use tombolo_api::{Change, ObjectRef, Severity, decode};
use tombolo_fleet::preview::{self, Cluster, Copy, Hub, Mistake};
use tombolo_fleet::{Invalid, member};
use tombolo_inspect::diagnostic::{self, Diagnostic, Manifest, Manifests};
use tombolo_manifest::Document;
use tombolo_translate::{Config, Translator};

mod outcome;

use self::outcome::{Origin, Outcome, Problem};
use super::Args;
use crate::source::Loaded;

/// The hub objects among the files.
#[derive(Default)]
pub struct HubFiles {
    hub: Hub<Origin>,
    pub outcome: Outcome,
}

/// A member, with what it has before the copies come.
struct Ground {
    cluster: Cluster,
    translator: Translator,
    /// Whether an object that is not there is surely missing.
    is_whole: Box<dyn Fn(&ObjectRef) -> bool>,
}

impl HubFiles {
    pub fn add(&mut self, path: &Path, Document { value, source }: &Document) {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let origin = Origin {
            path: path.to_owned(),
            source: source.clone(),
            kind: text(&value["kind"]).unwrap_or_default(),
            namespace: text(&value["metadata"]["namespace"]).unwrap_or("default".to_owned()),
            name: text(&value["metadata"]["name"]).unwrap_or_default(),
        };
        if let Some(mistakes) = self.hub.add(origin.clone(), value, "default") {
            self.outcome.checked += 1;
            for Mistake {
                invalid,
                is_certain,
            } in mistakes
            {
                let problem =
                    origin.problem(is_certain, "Invalid", &invalid.field, invalid.to_string());
                self.outcome.note(problem, None);
            }
        }
    }

    /// `local` has the other objects of the files, which every imagined member is taken to have too.
    pub async fn check(
        &mut self,
        args: &Args,
        live: Option<&Client>,
        local: &Translator,
    ) -> Result<()> {
        if !self.hub.has_sources() {
            return Ok(());
        }
        let mut reports = Vec::new();
        if let Some(client) = live {
            self.hub.fetch_secrets(client).await?;
            let listed = member::list(client, None).await;
            reports = listed.map_err(|error| anyhow!(tombolo_cluster::describe(&error)))?;
        }
        let mut members: Vec<_> = reports.iter().map(Cluster::from).collect();
        if members.is_empty() {
            members = self.hub.members();
        }
        if members.is_empty() {
            members = self.hub.imagined_members();
        } else {
            for (origin, Invalid { field, message }) in self.hub.idle_selectors(&members) {
                let problem =
                    origin.problem(false, "NoMembers", &field, format!("{field}: {message}"));
                self.outcome.note(problem, None);
            }
        }

        for (at, cluster) in members.into_iter().enumerate() {
            let copies = self.hub.copies(&cluster);
            let Some(first) = copies.first() else {
                continue;
            };
            let ground = match live.zip(reports.get(at)) {
                None => Ground::imagined(cluster, local),
                Some((hub, report)) => {
                    match Ground::read(args, hub, report, local.config()).await {
                        Ok(ground) => ground,
                        Err(error) => {
                            let message = format!(
                                "the member cannot be read, so its own objects are unknown: {error:#}"
                            );
                            let problem = first.tag.problem(false, "Unreachable", "", message);
                            self.outcome.note(problem, Some(&cluster));
                            Ground::imagined(cluster, local)
                        }
                    }
                }
            };
            self.outcome.judge(ground, &copies, live.is_some());
        }
        Ok(())
    }
}

impl Ground {
    fn imagined(cluster: Cluster, local: &Translator) -> Self {
        let mut translator = Translator::new(local.config().clone());
        for object in local.store().iter().filter(|it| !it.id().kind.is_secret()) {
            translator.apply(Change::Put(object.clone()));
        }
        Self {
            cluster,
            translator,
            is_whole: Box::new(|_| false),
        }
    }

    async fn read(
        args: &Args,
        hub: &Client,
        report: &member::Report,
        config: &Config,
    ) -> Result<Self> {
        let flags = (&args.installation, &args.translation);
        let member = Loaded::of_member(
            hub,
            report,
            &args.members.restrictions(),
            flags,
            config,
            true,
        )
        .await?;
        Ok(Self {
            cluster: report.into(),
            translator: member.loaded.translator,
            is_whole: Box::new(move |id| !member.unreadable.contains(&id.kind)),
        })
    }
}

impl Outcome {
    /// Lays the copies over what a member has, and translates the result.
    fn judge(&mut self, mut ground: Ground, copies: &[Copy<'_, Origin>], knows_secrets: bool) {
        let member = Some(&ground.cluster);
        let mut manifests = Manifests::new();
        let mut by_id = BTreeMap::new();
        let mut others = Vec::new();
        for copy in copies {
            let value = match &copy.manifest {
                Ok(value) => value,
                Err(fault) => {
                    // A Secret is often kept apart from the files that name it.
                    let is_error = knows_secrets || fault.reason != "SecretNotFound";
                    let message = about(copy, fault);
                    self.note(
                        copy.tag
                            .problem(is_error, fault.reason, copy.field, message),
                        member,
                    );
                    continue;
                }
            };
            for mistake in preview::in_copy(value) {
                self.note(problem_in(copy, mistake), member);
            }
            match decode::from_file(value.clone()) {
                Ok(Some(mut object)) => {
                    super::cluster::age_as_applied(&mut object, &ground.translator);
                    let manifest = Manifest {
                        path: copy.tag.path.clone(),
                        source: copy.tag.source.within(copy.field),
                        value: value.clone(),
                    };
                    manifests.insert(object.id().clone(), manifest);
                    by_id.insert(object.id().clone(), copy);
                    ground.translator.apply(Change::Put(object));
                }
                Ok(None) if value["kind"] == "Secret" => {}
                Ok(None) => others.push(value.clone()),
                Err(error) => {
                    let mistake = Mistake::from(Invalid {
                        field: error.field.clone(),
                        message: error.message,
                    });
                    self.note(problem_in(copy, mistake), member);
                }
            }
        }
        super::settle(&mut ground.translator);

        for diagnostic in diagnostic::collect(&ground.translator.snapshot(), &manifests) {
            if let Some(copy) = by_id.get(&diagnostic.object) {
                let is_sure = |missing: &ObjectRef| {
                    let has_its_like = by_id
                        .keys()
                        .any(|id| id.kind == missing.kind && !id.kind.is_secret());
                    (ground.is_whole)(missing) || diagnostic.meant.is_some() || has_its_like
                };
                let is_sure = diagnostic.missing.as_ref().is_none_or(is_sure);
                self.note(problem_of(copy, &diagnostic, is_sure), member);
            }
        }
        self.note_shares(&ground.cluster, copies);
        let mut list = super::list(&ground.translator, &manifests, &[]);
        if let Value::Array(items) = &mut list["items"] {
            items.extend(others);
        }
        let Cluster {
            namespace, name, ..
        } = &ground.cluster;
        self.members
            .push(json!({ "namespace": namespace, "name": name, "items": list["items"] }));
    }
}

/// Unless `is_sure`, the member may have the object that is missed.
fn problem_of(copy: &Copy<'_, Origin>, diagnostic: &Diagnostic, is_sure: bool) -> Problem {
    let mut message = about(copy, &diagnostic.message);
    match &diagnostic.meant {
        Some(meant) => message += &format!("; did you mean {meant}?"),
        None if !is_sure => message += "; the member must have it",
        None => {}
    }
    let is_error = diagnostic.severity == Severity::Error && is_sure;
    let field = join(copy.field, &diagnostic.field);
    copy.tag
        .problem(is_error, diagnostic.reason, &field, message)
}

fn problem_in(
    copy: &Copy<'_, Origin>,
    Mistake {
        invalid,
        is_certain,
    }: Mistake,
) -> Problem {
    let field = join(copy.field, &invalid.field);
    copy.tag
        .problem(is_certain, "Invalid", &field, about(copy, invalid))
}

/// A wrapper has one copy, which goes without saying.
fn about(copy: &Copy<'_, Origin>, message: impl Display) -> String {
    match copy.field {
        "" => message.to_string(),
        _ => format!("{}: {message}", copy.name),
    }
}

fn join(outer: &str, inner: &str) -> String {
    format!("{outer}.{inner}").trim_matches('.').to_owned()
}
