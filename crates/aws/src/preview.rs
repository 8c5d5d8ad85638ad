//! `tombolo-aws plan`: what the controller would do for the AWSClusters in a file.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
use serde_json::{Value, json};
use tombolo_manifest::{Document, Error};

use crate::change::Change;
use crate::cloud::Chain;
use crate::cluster::Cluster;
use crate::crds::{GROUP, VERSION};
use crate::plan::{Preview, Todo, preview};
use crate::{AwsArgs, controller};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Manifests with AWSClusters or their templates and, if you have them, their Clusters. `-` is standard input
    file: PathBuf,

    /// Show what deleting the clusters would do
    #[arg(long, env = "TOMBOLO_DELETE")]
    delete: bool,

    /// Only check the AWSClusters and print them as v1beta2, with no call to AWS
    #[arg(long, env = "TOMBOLO_CONVERT", conflicts_with = "delete")]
    convert: bool,

    #[command(flatten)]
    aws: AwsArgs,
}

/// An AWSCluster of the file, in today's form.
struct Input {
    object: Value,
    cluster: Cluster,
    is_converted: bool,
}

/// Exits with 1 if something would stop the controller.
pub async fn run(args: Args) -> Result<ExitCode> {
    let inputs = read(&args)?;
    let connector = args.aws.connector();
    let mut code = ExitCode::SUCCESS;
    for input in inputs {
        let Input {
            object,
            cluster,
            is_converted,
        } = match input {
            Ok(input) => input,
            Err(refusal) => {
                eprintln!("error: {refusal}");
                code = ExitCode::FAILURE;
                continue;
            }
        };
        if args.convert || is_converted {
            writeln!(io::stdout(), "---\n{}", serde_saphyr::to_string(&object)?)?;
        }
        if args.convert {
            continue;
        }

        let cloud = connector
            .connect(&cluster.spec.region, &Chain::default())
            .await
            .map_err(|message| anyhow!(message))?;
        let mut world = cloud
            .observe(&cluster)
            .await
            .map_err(|error| anyhow!("cannot read {}: {error}", cluster.spec.region))?;
        world.added_tags = controller::added_tags(&object);
        let preview = preview(&cluster, &mut world);
        if matches!(preview.stop, Some(Todo::Fail(_))) {
            code = ExitCode::FAILURE;
        }
        print(&mut io::stdout(), &cluster, &preview)?;
    }
    Ok(code)
}

fn print(out: &mut impl Write, cluster: &Cluster, preview: &Preview) -> io::Result<()> {
    writeln!(out, "Cluster {} in {}", cluster.mark(), cluster.spec.region)?;
    let mut created = 0;
    let mut changed = 0;
    let mut deleted = 0;
    for (change, id) in &preview.changes {
        let (count, line) = match change {
            Change::Create(..) => (&mut created, format!("+ {change} ({id})")),
            Change::Edit(..) => (&mut changed, format!("~ {change}")),
            Change::Delete(..) => (&mut deleted, format!("- {change}")),
        };
        *count += 1;
        writeln!(out, "  {}", line.replace(char::is_control, " "))?;
    }
    if let Some(Todo::Fail(message) | Todo::Wait(_, message)) = &preview.stop {
        writeln!(
            out,
            "  ! stops here: {}",
            message.replace(char::is_control, " ")
        )?;
    }
    writeln!(
        out,
        "{created} to create, {changed} to change, {deleted} to delete"
    )
}

/// The outer error is for a file that cannot be read, and the inner for an object that is refused.
fn read(args: &Args) -> Result<Vec<Result<Input, Error>>> {
    let path = &args.file;
    let mut documents = Vec::new();
    let mut owners = Vec::new();
    let visit = |document: Document| {
        match document.value["kind"].as_str() {
            Some("AWSCluster" | "AWSClusterTemplate") => documents.push(document),
            Some("Cluster") => owners.push(document.value),
            _ => {}
        }
        Ok(())
    };
    if path == Path::new("-") {
        tombolo_manifest::documents(path, io::stdin(), visit)?;
    } else {
        tombolo_manifest::documents(path, tombolo_manifest::open(path)?, visit)?;
    }
    if documents.is_empty() {
        bail!("{} holds no AWSCluster", path.display());
    }
    Ok(documents
        .into_iter()
        .map(|document| input(document, &owners, args))
        .collect())
}

fn input(document: Document, owners: &[Value], args: &Args) -> Result<Input, Error> {
    let Document {
        value: mut object,
        source,
    } = document;
    let error =
        |field: &str, cause: String| Error::new(&args.file, Some(source.line_of(field)), cause);
    let mut spec_field = "spec";
    let mut template = None;
    if object["kind"] == "AWSClusterTemplate" {
        if !object["spec"]["template"].is_object() {
            return Err(error("spec", "spec.template is required".to_owned()));
        }
        template = Some(object["spec"].clone());
        spec_field = "spec.template.spec";
        object["kind"] = json!("AWSCluster");
        object["spec"] = object["spec"]["template"]["spec"].clone();
    }
    let had_old_names = object["spec"]["networkSpec"].is_object();
    let is_converted = convert(&mut object).map_err(|cause| error("apiVersion", cause))?;

    let name = object["metadata"]["name"]
        .as_str()
        .ok_or_else(|| error("metadata", "metadata.name must be text".to_owned()))?;
    let namespace = |object: &Value| {
        object["metadata"]["namespace"]
            .as_str()
            .unwrap_or("default")
            .to_owned()
    };
    let owns = |owner: &&Value| {
        owner["spec"]["infrastructureRef"]["name"] == name && namespace(owner) == namespace(&object)
    };
    let owner = owners.iter().find(owns).unwrap_or(&Value::Null);
    let name = controller::owner_name(&object)
        .or(owner["metadata"]["name"].as_str())
        .unwrap_or(name);

    let mut planned = object.clone();
    if args.delete {
        planned["metadata"]["deletionTimestamp"] = json!("now");
    }
    let gates = args.aws.feature_gates.unwrap_or_default();
    let cluster = Cluster::new(&planned, name, owner, gates).map_err(|refusal| {
        let field = if had_old_names {
            refusal.field.replacen("network", "networkSpec", 1)
        } else {
            refusal.field.clone()
        };
        error(
            &format!("{spec_field}.{field}"),
            format!("AWSCluster {name}: {refusal}"),
        )
    })?;
    if let Some(mut template) = template {
        template["template"]["spec"] = object["spec"].take();
        object["kind"] = json!("AWSClusterTemplate");
        object["spec"] = template;
    }
    Ok(Input {
        object,
        cluster,
        is_converted,
    })
}

/// Rewrites an older AWSCluster as `v1beta2`, and returns whether it was one.
fn convert(object: &mut Value) -> Result<bool, String> {
    match object["apiVersion"]
        .as_str()
        .and_then(|version| version.split_once('/'))
    {
        Some((GROUP, VERSION)) => return Ok(false),
        Some((GROUP, "v1alpha3" | "v1alpha4" | "v1beta1")) => {
            object["apiVersion"] = json!(format!("{GROUP}/{VERSION}"))
        }
        _ => {
            return Err(format!(
                "the apiVersion of an AWSCluster must be {GROUP}/{VERSION}, or an older one from v1alpha3"
            ));
        }
    }
    for (part, old, new) in [
        ("spec", "networkSpec", "network"),
        ("status", "network", "networkStatus"),
    ] {
        if let Some(fields) = object.get_mut(part).and_then(Value::as_object_mut)
            && let Some(value) = fields.remove(old)
            && fields.insert(new.to_owned(), value).is_some()
        {
            return Err(format!("{part} has both {old} and {new}; remove one"));
        }
    }
    if let Some(scheme) = object
        .pointer_mut("/spec/controlPlaneLoadBalancer/scheme")
        .filter(|scheme| **scheme == "Internet-facing")
    {
        *scheme = json!("internet-facing");
    }
    let name = object["metadata"]["name"]
        .as_str()
        .unwrap_or_default()
        .to_owned();
    let subnets = object
        .pointer_mut("/spec/network/subnets")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten();
    let mut ids = Vec::new();
    for subnet in subnets
        .filter(|subnet| subnet.is_object() && subnet["id"].as_str().is_none_or(str::is_empty))
    {
        // The id becomes the Name tag, so it is the name that the subnet would have had.
        let exposure = if subnet["isPublic"] == true {
            "public"
        } else {
            "private"
        };
        let id = format!(
            "{name}-subnet-{exposure}-{}",
            subnet["availabilityZone"].as_str().unwrap_or("any")
        );
        let earlier = ids.iter().filter(|other| **other == id).count();
        subnet["id"] = json!(if earlier == 0 {
            id.clone()
        } else {
            format!("{id}-{}", earlier + 1)
        });
        ids.push(id);
    }
    Ok(true)
}
