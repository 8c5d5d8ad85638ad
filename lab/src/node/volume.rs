//! A container's volumes, written as plain files when it starts. Later changes to their sources do
//! not show.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{
    ConfigMap, Container, DownwardAPIVolumeFile, KeyToPath, Pod, Secret, ServiceAccount, Volume,
    VolumeProjection,
};
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::Node;

/// File contents, by key or by relative path.
type Files = BTreeMap<String, Vec<u8>>;

/// Writes the files of every volume that a container mounts, under `root`.
pub async fn write_all(node: &Node, pod: &Pod, container: &Container, root: &Path) -> Result<()> {
    for mount in container.volume_mounts.iter().flatten() {
        let mut volumes = pod
            .spec
            .iter()
            .flat_map(|spec| spec.volumes.iter().flatten());
        let volume = volumes
            .find(|volume| volume.name == mount.name)
            .context("no such volume")?;
        let files = files(node, pod, volume)
            .await
            .with_context(|| format!("volume {}", volume.name))?;
        let target = root.join(mount.mount_path.trim_start_matches('/'));
        if mount.sub_path.is_none() {
            fs::create_dir_all(&target)?;
        }
        for (name, contents) in files {
            let path = match &mount.sub_path {
                None => target.join(name),
                Some(sub_path) if *sub_path == name => target.clone(),
                Some(_) => continue,
            };
            fs::create_dir_all(path.parent().unwrap_or(root))?;
            fs::write(path, contents)?;
        }
    }
    Ok(())
}

async fn files(node: &Node, pod: &Pod, volume: &Volume) -> Result<Files> {
    if let Some(source) = &volume.secret {
        let name = source.secret_name.as_deref().unwrap_or_default();
        select(
            secret(node, pod, name, source.optional).await?,
            &source.items,
        )
    } else if let Some(source) = &volume.config_map {
        select(
            config_map(node, pod, &source.name, source.optional).await?,
            &source.items,
        )
    } else if let Some(source) = &volume.downward_api {
        downward(pod, &source.items)
    } else if let Some(source) = &volume.projected {
        let mut files = Files::new();
        for projection in source.sources.iter().flatten() {
            files.extend(projected(node, pod, projection).await?);
        }
        Ok(files)
    } else if volume.empty_dir.is_some() {
        Ok(Files::new())
    } else {
        bail!("the lab does not support this type of volume")
    }
}

async fn projected(node: &Node, pod: &Pod, projection: &VolumeProjection) -> Result<Files> {
    if let Some(source) = &projection.secret {
        select(
            secret(node, pod, &source.name, source.optional).await?,
            &source.items,
        )
    } else if let Some(source) = &projection.config_map {
        select(
            config_map(node, pod, &source.name, source.optional).await?,
            &source.items,
        )
    } else if let Some(source) = &projection.downward_api {
        downward(pod, &source.items)
    } else if let Some(source) = &projection.service_account_token {
        Ok(Files::from([(
            source.path.clone(),
            token(node, pod, source.audience.as_deref())
                .await?
                .into_bytes(),
        )]))
    } else {
        bail!("the lab does not support this type of projection")
    }
}

/// Returns the data of a Secret in the Pod's namespace.
pub async fn secret(node: &Node, pod: &Pod, name: &str, optional: Option<bool>) -> Result<Files> {
    let secret = Api::<Secret>::namespaced(node.client.clone(), &namespace(pod))
        .get_opt(name)
        .await?;
    let secret =
        required(secret, optional).with_context(|| format!("the Secret {name} does not exist"))?;
    Ok(secret
        .data
        .into_iter()
        .flatten()
        .map(|(key, bytes)| (key, bytes.0))
        .collect())
}

/// Returns the data of a ConfigMap in the Pod's namespace.
pub async fn config_map(
    node: &Node,
    pod: &Pod,
    name: &str,
    optional: Option<bool>,
) -> Result<Files> {
    let config_map = Api::<ConfigMap>::namespaced(node.client.clone(), &namespace(pod))
        .get_opt(name)
        .await?;
    let config_map = required(config_map, optional)
        .with_context(|| format!("the ConfigMap {name} does not exist"))?;
    let text = config_map
        .data
        .into_iter()
        .flatten()
        .map(|(key, text)| (key, text.into_bytes()));
    Ok(text
        .chain(
            config_map
                .binary_data
                .into_iter()
                .flatten()
                .map(|(key, bytes)| (key, bytes.0)),
        )
        .collect())
}

/// Returns a field of the downward API, such as `metadata.name` or `metadata.labels['app']`.
pub fn pod_field(pod: &Pod, path: &str) -> Result<String> {
    let object = serde_json::to_value(pod)?;
    let (path, key) = path
        .split_once("['")
        .map_or((path, None), |(path, key)| (path, key.strip_suffix("']")));
    match path
        .split('.')
        .chain(key)
        .fold(&object, |value, name| &value[name])
    {
        Value::String(text) => Ok(text.clone()),
        Value::Null => Ok(String::new()),
        _ => bail!("the lab does not support the field {path}"),
    }
}

/// Requests a token that outlasts any lab, since nothing renews it.
async fn token(node: &Node, pod: &Pod, audience: Option<&str>) -> Result<String> {
    let account = pod
        .spec
        .as_ref()
        .and_then(|spec| spec.service_account_name.as_deref())
        .unwrap_or("default");
    let request = serde_json::from_value(
        json!({ "spec": { "audiences": audience.as_slice(), "expirationSeconds": 30 * 86400 } }),
    )?;
    let accounts = Api::<ServiceAccount>::namespaced(node.client.clone(), &namespace(pod));
    let answer = accounts
        .create_token_request(account, &PostParams::default(), &request)
        .await?;
    Ok(serde_json::to_value(answer)?["status"]["token"]
        .as_str()
        .context("no token was issued")?
        .to_owned())
}

fn downward(pod: &Pod, items: &Option<Vec<DownwardAPIVolumeFile>>) -> Result<Files> {
    let file = |item: &DownwardAPIVolumeFile| {
        let field = item
            .field_ref
            .as_ref()
            .context("the lab supports only fieldRef")?;
        Ok((
            item.path.clone(),
            pod_field(pod, &field.field_path)?.into_bytes(),
        ))
    };
    items.iter().flatten().map(file).collect()
}

/// Applies a volume's `items`, which choose keys and name their files.
fn select(data: Files, items: &Option<Vec<KeyToPath>>) -> Result<Files> {
    let Some(items) = items.as_ref().filter(|_| !data.is_empty()) else {
        return Ok(data);
    };
    let file = |item: &KeyToPath| {
        Ok((
            item.path.clone(),
            data.get(&item.key)
                .with_context(|| format!("there is no key {}", item.key))?
                .clone(),
        ))
    };
    items.iter().map(file).collect()
}

fn required<T: Default>(object: Option<T>, optional: Option<bool>) -> Option<T> {
    object.or_else(|| (optional == Some(true)).then(T::default))
}

fn namespace(pod: &Pod) -> String {
    pod.namespace().unwrap_or_default()
}
