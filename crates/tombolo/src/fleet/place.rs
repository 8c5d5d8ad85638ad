//! `tombolo fleet place`: wraps manifests in a Placement.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use tombolo_fleet::place::{Parcel, Wrapped};
use tombolo_manifest::{Document, Error};

use super::{label, print_yaml, selector};
use crate::flags::duration;
use crate::printable;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tombolo fleet place shop -f manifests/ --selector tier=edge | kubectl --context hub apply --server-side -f -
  helm template shop ./chart --no-hooks | tombolo fleet place shop -f - --selector '' --target-namespace shop
  tombolo fleet place shop -f manifests/ --selector tier=edge --stage ring=canary --wait 5m
  tombolo fleet place shop -f manifests/ --base placement.yaml")]
pub struct PlaceArgs {
    /// The name of the Placement
    #[arg(value_parser = label)]
    name: String,

    /// A file or a folder of manifests, or - for standard input (repeatable)
    #[arg(
        long,
        short,
        env = "TOMBOLO_FILENAME",
        value_name = "PATH",
        required = true
    )]
    filename: Vec<PathBuf>,

    /// The members that get them, as kubectl selects: `tier=edge,region in (eu,us)`. With '', all
    #[arg(long, short = 'l', env = "TOMBOLO_SELECTOR", value_name = "SELECTOR", value_parser = selector::parse)]
    #[arg(required_unless_present = "base")]
    selector: Option<Value>,

    /// The members that get a change before the rest (repeatable, in order)
    #[arg(long, env = "TOMBOLO_STAGE", value_name = "SELECTOR", value_parser = selector::parse)]
    stage: Vec<Value>,

    /// How long each --stage must be available before the next starts [default: 0s]
    #[arg(long, env = "TOMBOLO_WAIT", value_name = "DURATION", value_parser = duration_text, requires = "stage")]
    wait: Option<String>,

    /// How long each stage may take to become available, before it goes back [default: 10m]
    #[arg(long, env = "TOMBOLO_DEADLINE", value_name = "DURATION", value_parser = duration_text, requires = "stage")]
    deadline: Option<String>,

    /// A Placement that gives all but the manifests, such as overrides. Flags come before it
    #[arg(long, env = "TOMBOLO_BASE", value_name = "FILE")]
    base: Option<PathBuf>,

    /// The members' namespace on the hub [default: that of --base, or default]
    #[arg(long, env = "TOMBOLO_NAMESPACE", value_name = "NAME", value_parser = label)]
    namespace: Option<String>,

    /// The namespace, on members, of the manifests that name none [default: default]
    #[arg(long, env = "TOMBOLO_TARGET_NAMESPACE", value_name = "NAME", value_parser = label)]
    target_namespace: Option<String>,
}

pub fn place(args: &PlaceArgs) -> Result<()> {
    let base = args.base()?;
    let namespace = args.namespace.as_deref();
    let namespace = namespace.or(base["metadata"]["namespace"].as_str());
    let parcel = Parcel::new(namespace.unwrap_or("default"), &args.name, &base);
    let mut documents = read(&args.filename)?;
    // The base often lies beside the manifests.
    documents.retain(|(path, _)| !args.is_base(path));
    let wrapped = wrap(parcel, documents)?;
    let kinds = Vec::from_iter(wrapped.kinds).join(",");
    crate::print(&format!(
        "# Members must have joined with --kinds {kinds}\n"
    ))?;
    print_yaml(&wrapped.objects)
}

/// Prints its notes to standard error.
pub(super) fn wrap(mut parcel: Parcel, documents: Vec<(PathBuf, Document)>) -> Result<Wrapped> {
    // A pipe whose first command has failed must not empty the fleet.
    ensure!(!documents.is_empty(), "the input holds no manifest");
    for (path, Document { value, source }) in documents {
        parcel
            .add(value)
            .map_err(|invalid| Error::new(&path, Some(source.line_of(&invalid.field)), invalid))?;
    }
    let wrapped = parcel.wrap()?;
    for note in &wrapped.notes {
        eprintln!("note: {}", printable(note));
    }
    Ok(wrapped)
}

/// Every document under the paths that is not empty.
pub(super) fn read(paths: &[PathBuf]) -> Result<Vec<(PathBuf, Document)>> {
    let mut documents = Vec::new();
    let errors = tombolo_manifest::each_document(paths, |path, document| {
        if !document.value.is_null() {
            documents.push((path.to_owned(), document));
        }
        Ok(())
    });
    match errors.into_iter().next() {
        Some(error) => Err(error.into()),
        None => Ok(documents),
    }
}

impl PlaceArgs {
    /// The Placement that the file and the flags describe.
    fn base(&self) -> Result<Value> {
        let mut base = json!({ "spec": {} });
        if let Some(path) = &self.base {
            let mut documents = read(std::slice::from_ref(path))?;
            documents
                .retain(|(_, it)| it.value["kind"] == "Placement" && it.value["spec"].is_object());
            let [(_, document)] = &documents[..] else {
                bail!("{}: expected one Placement, with a spec", path.display());
            };
            base = document.value.clone();
        }
        let spec = &mut base["spec"];
        if let Some(selector) = &self.selector {
            spec["clusterSelector"] = selector.clone();
        }
        if let Some(namespace) = &self.target_namespace {
            spec["targetNamespace"] = json!(namespace);
        }
        if !self.stage.is_empty() {
            spec["stages"] = self.stage.iter().map(|it| self.stage_of(it)).collect();
        }
        if let Some(path) = &self.base
            && let Some(mistake) = tombolo_fleet::place::mistake_in(&base["spec"])
        {
            bail!("{}: {mistake}", path.display());
        }
        Ok(base)
    }

    fn stage_of(&self, selector: &Value) -> Value {
        let mut stage = json!({ "clusterSelector": selector });
        for (field, value) in [("wait", &self.wait), ("deadline", &self.deadline)] {
            if let Some(value) = value {
                stage[field] = json!(value);
            }
        }
        stage
    }

    fn is_base(&self, path: &Path) -> bool {
        let base = self.base.as_ref().and_then(|base| base.canonicalize().ok());
        base.is_some() && base == path.canonicalize().ok()
    }
}

fn duration_text(text: &str) -> Result<String, &'static str> {
    duration(text).map(|_| text.to_owned())
}
