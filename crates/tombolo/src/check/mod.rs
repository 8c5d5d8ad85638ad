//! `tombolo check`: the status that each object would get, with no cluster.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tombolo_api::status;
use tombolo_api::{Change, Kind, ObjectRef, Severity, decode};
use tombolo_inspect::diagnostic::{self, Diagnostic, Manifest, Manifests};
use tombolo_manifest::{Document, Error};
use tombolo_translate::{Translation, Translator};

use self::hub::HubFiles;
use self::takeover::Search;
use self::unread::UnreadPolicy;
use crate::flags::TranslationFlags;
use crate::output::{Format, paint};

mod causes;
mod cluster;
mod hub;
mod takeover;
mod unread;

/// The exit status when something is rejected or unresolved.
pub const FAULTY: u8 = 1;
/// The exit status when the input cannot be read.
pub const UNREADABLE: u8 = 2;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tombolo check manifests/
  helm template my-chart | tombolo check - -o json
  tombolo check --against-cluster
  tombolo check --against-cluster --values > takeover.yaml

Exit status: 0 all is well, 1 something is rejected or unresolved, 2 the input cannot be read.")]
pub struct Args {
    /// Files, folders, or - for standard input
    #[arg(value_name = "PATH", required_unless_present = "against_cluster")]
    paths: Vec<PathBuf>,

    /// Lay the files over the live objects, read-only. With no files, list what a takeover would
    /// stop or change
    #[arg(long, env = "TOMBOLO_AGAINST_CLUSTER")]
    against_cluster: bool,

    /// Check with the settings of this Deployment or DaemonSet of ingress-nginx, or with `none`
    /// [default: the one that serves --ingress-class, or the only one]
    #[arg(
        long,
        env = "TOMBOLO_OLD_CONTROLLER",
        value_name = "NS/NAME",
        requires = "against_cluster"
    )]
    old_controller: Option<String>,

    /// Print only the chart's values for taking over from ingress-nginx
    #[arg(
        long,
        env = "TOMBOLO_VALUES",
        requires = "against_cluster",
        conflicts_with = "paths"
    )]
    values: bool,

    /// What to print: each problem with its file and line, or a List of the objects with their
    /// status
    #[arg(
        long,
        short,
        env = "TOMBOLO_OUTPUT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    output: Format,

    #[command(flatten)]
    translation: TranslationFlags,
    #[command(flatten)]
    cluster: tombolo_cluster::ClusterArgs,

    #[command(flatten)]
    installation: crate::installation::InstallationFlag,
    #[command(flatten)]
    members: crate::run::MemberFlags,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let mut unread = Vec::new();
    let mut search = Search::default();
    let is_preflight = args.paths.is_empty();
    let mut live = None;
    let mut translator = if args.against_cluster {
        let client = args.cluster.connect().await?;
        live = Some(client.clone());
        let named = args.old_controller.as_deref();
        if named != Some("none") {
            search = Search::run(&client, named, &args.translation, is_preflight).await?;
        }
        unread = unread::in_cluster(&client).await;
        cluster::read(client, &args, &search, !is_preflight).await?
    } else {
        Translator::new(args.translation.for_files()?)
    };
    // What is wrong in the cluster already is no fault of the files.
    let known = if is_preflight {
        Vec::new()
    } else {
        settle(&mut translator);
        diagnose(&translator.snapshot(), &Manifests::new(), &unread)
    };
    let mut hub = HubFiles::default();
    let observe = |path: &Path, document: &Document, is_read: bool| {
        hub.add(path, document);
        if !is_read {
            unread.extend(UnreadPolicy::of(&document.value));
        }
    };
    let Some(manifests) = load(&args.paths, &mut translator, observe) else {
        return Ok(ExitCode::from(UNREADABLE));
    };
    settle(&mut translator);
    hub.check(&args, live.as_ref(), &translator).await?;
    let hub = hub.outcome;

    let translation = translator.snapshot();
    let mut diagnostics = diagnose(&translation, &manifests, &unread);
    let known: HashSet<_> = known.iter().map(|it| (&it.object, &it.message)).collect();
    diagnostics.retain(|it| {
        manifests.contains_key(&it.object) || !known.contains(&(&it.object, &it.message))
    });
    if is_preflight {
        diagnostics.extend(search.diagnostics(&translator));
    }
    let errors = diagnostics
        .iter()
        .filter(|diagnostic| diagnostic.severity == Severity::Error)
        .count();
    let checked = if is_preflight {
        translator.statuses().len()
    } else {
        manifests.len() + hub.checked
    };
    let warnings = diagnostics.len() - errors + hub.warnings();
    let errors = errors + hub.errors();
    let summary = summary(checked, errors, warnings);
    if args.values {
        print_values(&search, &translator, args.output)?;
        eprint!("{summary}");
    } else if args.output == Format::Text {
        let mut report: String = diagnostics
            .iter()
            .map(|diagnostic| diagnostic.render(&manifests, paint))
            .collect();
        if is_preflight {
            report += &cluster::affected_routes(&translation);
            report += &causes::render(&causes::of(&diagnostics, &translator));
            report += &search.render(&translator)?;
        }
        crate::print(&(report + &hub.render() + &summary))?;
    } else {
        let mut list = list(&translator, &manifests, &diagnostics);
        hub.add_to(&mut list);
        if is_preflight {
            list["causes"] = json!(causes::of(&diagnostics, &translator));
            list["uncheckedControllers"] = json!(search.others());
            if let Some(takeover) = &search.takeover {
                list["takeover"] = takeover.to_json(&translator);
            }
        }
        args.output.print(&list, String::new)?;
    }
    Ok(if errors == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::from(FAULTY)
    })
}

fn summary(checked: usize, errors: usize, warnings: usize) -> String {
    let counts = [
        (checked, "object"),
        (errors, "error"),
        (warnings, "warning"),
    ];
    let [objects, errors, warnings] =
        counts.map(|(count, noun)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }));
    format!("{objects} checked: {errors}, {warnings}\n")
}

fn print_values(search: &Search, translator: &Translator, format: Format) -> Result<()> {
    let Some(takeover) = &search.takeover else {
        match &search.others()[..] {
            [] => bail!("no Deployment or DaemonSet of ingress-nginx was found"),
            all => bail!(
                "choose one with --old-controller NS/NAME: {}",
                all.join("; ")
            ),
        }
    };
    let format = match format {
        Format::Text => Format::Yaml,
        other => other,
    };
    format.print(&takeover.values(translator), String::new)
}

fn settle(translator: &mut Translator) {
    if translator.config().kong.is_some() {
        crate::render::preview_kong(translator);
    } else {
        translator.settle();
    }
}

fn diagnose(
    translation: &Translation,
    manifests: &Manifests,
    unread: &[UnreadPolicy],
) -> Vec<Diagnostic> {
    let mut diagnostics = diagnostic::collect(translation, manifests);
    diagnostics.extend(unread::diagnostics(unread, translation));
    diagnostics
}

/// Puts the objects under `paths` into the translator. `observe` gets every document, with whether its
/// kind is one that translation reads. If any file is unreadable, prints every such error.
pub fn load(
    paths: &[PathBuf],
    translator: &mut Translator,
    mut observe: impl FnMut(&Path, &Document, bool),
) -> Option<Manifests> {
    let mut manifests = Manifests::new();
    let errors = tombolo_manifest::each_document(paths, |path, document| {
        let decoded = decode::from_file(document.value.clone()).map_err(|error| {
            Error::new(path, Some(document.source.line_of(&error.field)), error)
        })?;
        observe(path, &document, decoded.is_some());
        if let Some(mut object) = decoded {
            cluster::age_as_applied(&mut object, translator);
            let manifest = Manifest {
                path: path.to_owned(),
                source: document.source,
                value: document.value,
            };
            manifests.insert(object.id().clone(), manifest);
            translator.apply(Change::Put(object));
        }
        Ok(())
    });
    for error in &errors {
        eprintln!("error: {}", crate::printable(&error.to_string()));
    }
    errors.is_empty().then_some(manifests)
}

/// Secrets are left out, and other kinds that may hold credentials are only named, so that the output
/// is safe to share.
fn list(translator: &Translator, manifests: &Manifests, diagnostics: &[Diagnostic]) -> Value {
    let item = |(id, manifest): (&ObjectRef, &Manifest)| {
        let mut item = manifest.value.clone();
        if id.kind.is_foreign_policy()
            || matches!(
                id.kind,
                Kind::KongPlugin
                    | Kind::KongClusterPlugin
                    | Kind::KongLicense
                    | Kind::KongVault
                    | Kind::KongCustomEntity
            )
        {
            item = json!({ "apiVersion": item["apiVersion"], "kind": item["kind"], "metadata": { "name": id.name } });
        }
        if id.kind.is_namespaced() {
            item["metadata"]["namespace"] = id.namespace.as_str().into();
        }
        if let Some(ours) = translator.statuses().get(id) {
            item["status"] = status::merge(id.kind, Some(ours), &Value::Null, &[], None);
        }
        item
    };
    let items: Value = manifests
        .iter()
        .filter(|(id, _)| !id.kind.is_secret())
        .map(item)
        .collect();
    let findings: Value = diagnostics.iter().map(Diagnostic::to_json).collect();
    Value::from_iter([
        ("apiVersion", "v1".into()),
        ("kind", "List".into()),
        ("items", items),
        ("findings", findings),
    ])
}
