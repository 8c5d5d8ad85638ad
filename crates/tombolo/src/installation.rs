//! Finds the tombolo that runs in a cluster, so that a command translates with the same flags.

use std::collections::BTreeMap;
use std::ffi::OsString;

use anyhow::{Context, Result, bail};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, CommandFactory, FromArgMatches};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Container;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use tombolo_api::Str;
use tracing::{info, warn};

use crate::flags::TranslationFlags;

const SELECTOR: &str =
    "app.kubernetes.io/name=tombolo,app.kubernetes.io/component in (controller,dns)";

#[derive(Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Cluster")]
pub struct InstallationFlag {
    /// Take the flags that you leave out from this Helm release of tombolo, or with `none`, from none [default: the only one]
    #[arg(long, env = "TOMBOLO_INSTALLATION", value_name = "NS/NAME")]
    installation: Option<String>,
}

/// What to translate a cluster's objects with.
pub struct Settings {
    pub flags: TranslationFlags,
    /// tombolo's own.
    pub namespace: Str,
}

impl Settings {
    /// With no flags but the user's.
    pub fn of_user(client: &Client, flags: &TranslationFlags) -> Self {
        Self {
            flags: flags.clone(),
            namespace: client.default_namespace().into(),
        }
    }
}

impl InstallationFlag {
    pub async fn learn(&self, client: &Client, given: &TranslationFlags) -> Result<Settings> {
        let Some((release, containers)) = self.find(client).await? else {
            return Ok(Settings::of_user(client, given));
        };
        info!("using the flags of the release {release}");
        let matches = crate::Cli::command().get_matches();
        let typed = matches.subcommand().map_or(&matches, |(_, own)| own);
        let flags = merge(typed, &containers).with_context(|| {
            format!("cannot use the flags of the release {release}; pass --installation none")
        })?;
        let (namespace, _) = release.split_once('/').unwrap_or_default();
        Ok(Settings {
            flags,
            namespace: namespace.into(),
        })
    }

    /// The controller's container comes first.
    async fn find(&self, client: &Client) -> Result<Option<(String, Vec<Container>)>> {
        let named = self.installation.as_deref();
        let deployments: Api<Deployment> = match named.map(|it| it.split_once('/').ok_or(it)) {
            None => Api::all(client.clone()),
            Some(Ok((namespace, _))) => Api::namespaced(client.clone(), namespace),
            Some(Err("none")) => return Ok(None),
            Some(Err(_)) => bail!("--installation must be NAMESPACE/RELEASE, or none"),
        };
        let mut found = match deployments
            .list(&ListParams::default().labels(SELECTOR))
            .await
        {
            Ok(list) => list.items,
            Err(error) if named.is_some() => bail!(
                "cannot list Deployments: {}",
                tombolo_cluster::describe(&error)
            ),
            Err(error) => {
                if tombolo_cluster::status_code(&error) == Some(403) {
                    warn!(
                        "cannot list Deployments, so the flags of tombolo's installation are unknown; pass them, or --installation"
                    );
                }
                return Ok(None);
            }
        };
        found.sort_by_key(|it| it.labels().get("app.kubernetes.io/component").cloned());
        let mut releases = BTreeMap::<String, Vec<Container>>::new();
        for deployment in found {
            let instance = deployment
                .labels()
                .get("app.kubernetes.io/instance")
                .cloned()
                .unwrap_or_default();
            let release = format!("{}/{instance}", deployment.namespace().unwrap_or_default());
            let containers = deployment
                .spec
                .and_then(|it| it.template.spec)
                .into_iter()
                .flat_map(|it| it.containers);
            releases
                .entry(release)
                .or_default()
                .extend(containers.filter(|it| it.name == "tombolo"));
        }
        if let Some(named) = named {
            return releases
                .remove_entry(named)
                .map(Some)
                .with_context(|| format!("there is no release {named} of tombolo"));
        }
        if releases.len() > 1 {
            let names: Vec<_> = releases.into_keys().collect();
            warn!(
                "using no release's flags; choose one with --installation: {}",
                names.join(", ")
            );
            return Ok(None);
        }
        Ok(releases.pop_first())
    }
}

/// Each flag comes from the user, or else from the first container that has it.
fn merge(typed: &ArgMatches, containers: &[Container]) -> Result<TranslationFlags, clap::Error> {
    let command = TranslationFlags::augment_args(Command::new("tombolo"));
    let mut line = vec![OsString::from("tombolo")];
    for arg in command.get_arguments() {
        let id = arg.get_id().as_str();
        let values: Vec<String> = match typed.value_source(id) {
            None | Some(ValueSource::DefaultValue) => containers
                .iter()
                .map(|it| values_in(it, arg))
                .find(|it| !it.is_empty())
                .unwrap_or_default(),
            Some(_) => typed
                .get_raw(id)
                .into_iter()
                .flatten()
                .map(|it| it.to_string_lossy().into_owned())
                .collect(),
        };
        let flag = format!("--{}", arg.get_long().unwrap_or(id));
        for value in values {
            match (arg.get_action().takes_values(), value.as_str()) {
                (true, _) => line.push(format!("{flag}={value}").into()),
                (false, "true") => line.push(flag.clone().into()),
                (false, _) => {}
            }
        }
    }
    TranslationFlags::from_arg_matches(&command.try_get_matches_from(line)?)
}

/// Only the flags that this build knows are looked for, as the release may be a newer one.
fn values_in(container: &Container, arg: &Arg) -> Vec<String> {
    let flag = format!("--{}", arg.get_long().unwrap_or_default());
    let takes_next = arg.get_action().takes_values() && !arg.is_require_equals_set();
    let mut values = Vec::new();
    let mut words = container.args.iter().flatten();
    while let Some(word) = words.next() {
        match word.strip_prefix(&flag) {
            Some("") if takes_next => values.extend(words.next().cloned()),
            Some("") => values.push("true".to_owned()),
            Some(rest) => values.extend(rest.strip_prefix('=').map(str::to_owned)),
            None => {}
        }
    }
    let variable = container
        .env
        .iter()
        .flatten()
        .find(|it| arg.get_env().is_some_and(|name| *name == *it.name));
    match variable.filter(|_| values.is_empty()) {
        // Its URL is a secret, and translation asks only whether there is one.
        Some(_) if flag == "--rate-limit-store" => vec!["redis://".to_owned()],
        Some(variable) => variable.value.iter().cloned().collect(),
        None => values,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_users_flags_come_before_the_controllers_and_those_before_the_dns_servers() {
        let containers: Vec<Container> = serde_json::from_value(json!([
            {
                "name": "tombolo",
                "args": ["run", "--ingress-class=a,b", "--ingress-class-alias", "c=a", "--from-the-future=1", "--allow-external-names", "--controller-name=theirs"],
                "env": [{ "name": "TOMBOLO_DNS_TTL", "value": "7" }, { "name": "TOMBOLO_RATE_LIMIT_STORE", "valueFrom": {} }],
            },
            { "name": "tombolo", "args": ["--ingress-class=other", "--dns-route-zone=apps.test"] },
        ])).unwrap();
        let typed = TranslationFlags::augment_args(Command::new("tombolo")).get_matches_from([
            "tombolo",
            "--controller-name",
            "mine",
        ]);

        let flags = merge(&typed, &containers).unwrap();
        assert_eq!(flags.controller_name, ["mine"]);
        assert_eq!(flags.ingress_class, ["a", "b"]);
        assert_eq!(flags.ingress_class_alias, [("c".into(), "a".into())]);
        assert_eq!(flags.zones.dns_route_zone, ["apps.test"]);
        assert_eq!(flags.dns_ttl, 7);
        assert!(
            flags.allow_external_names
                && flags.rate_limit_store.is_some()
                && !flags.serve_inactive_classes
        );
    }
}
