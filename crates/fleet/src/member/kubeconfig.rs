//! Reads a kubeconfig that somebody else wrote.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

use super::Restrictions;
use super::link::Endpoint;
use crate::Fault;

/// Refuses whatever would make the hub run a program, or read one of its own files. Parse errors
/// can quote keys, so none is passed on.
pub(super) async fn endpoint(
    encoded: &str,
    restrictions: &Restrictions,
) -> Result<Endpoint, Fault> {
    let invalid = |why: &str| Fault::new("KubeconfigInvalid", format!("the kubeconfig {why}"));
    let text = BASE64_STANDARD
        .decode(encoded)
        .ok()
        .and_then(|bytes| String::from_utf8(bytes).ok());
    let parsed =
        text.and_then(|text| Kubeconfig::from_yaml(text.trim_start_matches('\u{feff}')).ok());
    let mut kubeconfig = parsed.ok_or_else(|| invalid("cannot be parsed"))?;
    check(&kubeconfig, restrictions)?;

    let context = kubeconfig
        .contexts
        .iter()
        .find(|it| Some(&it.name) == kubeconfig.current_context.as_ref());
    let user = context
        .ok_or_else(|| invalid("has no current context"))?
        .context
        .as_ref()
        .and_then(|it| it.user.clone());
    let user = kubeconfig
        .auth_infos
        .iter_mut()
        .find(|it| Some(&it.name) == user.as_ref());
    let token = user.and_then(|user| {
        let token = serde_json::to_value(&user.auth_info).ok()?["token"]
            .as_str()
            .map(str::to_owned);
        user.auth_info.as_mut()?.token = None;
        token
    });
    let identity = serde_json::to_string(&kubeconfig).unwrap_or_default();
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    let config =
        config.map_err(|_| invalid("has no usable server and authority in its current context"))?;
    Ok(Endpoint {
        config,
        identity,
        token,
    })
}

fn check(kubeconfig: &Kubeconfig, restrictions: &Restrictions) -> Result<(), Fault> {
    let mut local = Vec::new();
    let mut insecure = Vec::new();
    for user in kubeconfig
        .auth_infos
        .iter()
        .filter_map(|named| named.auth_info.as_ref())
    {
        local.extend([
            ("exec", user.exec.is_some()),
            ("auth-provider", user.auth_provider.is_some()),
            ("tokenFile", user.token_file.is_some()),
            ("client-certificate", user.client_certificate.is_some()),
            ("client-key", user.client_key.is_some()),
        ]);
    }
    for cluster in kubeconfig
        .clusters
        .iter()
        .filter_map(|named| named.cluster.as_ref())
    {
        local.push((
            "certificate-authority",
            cluster.certificate_authority.is_some(),
        ));
        insecure.extend([
            (
                "insecure-skip-tls-verify",
                cluster.insecure_skip_tls_verify == Some(true),
            ),
            (
                "a server that is not https",
                cluster
                    .server
                    .as_ref()
                    .is_some_and(|url| !url.starts_with("https://")),
            ),
        ]);
    }
    let refuse = |fields: Vec<(&str, bool)>, fix: &str| match fields
        .into_iter()
        .find(|(_, is_used)| *is_used)
    {
        Some((field, _)) => Err(Fault::new(
            "KubeconfigRefused",
            format!("the kubeconfig uses {field}; {fix}"),
        )),
        None => Ok(()),
    };
    refuse(
        local,
        "give the credentials inline, as a token or as certificate data",
    )?;
    let mut clusters = kubeconfig
        .clusters
        .iter()
        .filter_map(|named| named.cluster.as_ref());
    refuse(
        vec![(
            "proxy-url",
            clusters.any(|cluster| cluster.proxy_url.is_some()),
        )],
        "proxies are not supported",
    )?;
    if restrictions.allows_insecure {
        Ok(())
    } else {
        refuse(insecure, "that needs --fleet-allow-insecure-kubeconfigs")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn read(cluster: &str, user: &str) -> Result<Endpoint, Fault> {
        let text = format!(
            "\u{feff}current-context: c\ncontexts: [{{name: c, context: {{cluster: c, user: u}}}}]\n\
             clusters: [{{name: c, cluster: {{{cluster}}}}}]\nusers: [{{name: u, user: {{{user}}}}}]"
        );
        endpoint(&BASE64_STANDARD.encode(text), &Restrictions::default()).await
    }

    #[tokio::test]
    async fn only_inline_credentials_over_verified_tls_pass() {
        let server = "server: 'https://member.test'";
        for (cluster, user, field) in [
            (server, "exec: {command: helper}", "exec"),
            (
                server,
                "auth-provider: {name: gcp, config: {}}",
                "auth-provider",
            ),
            (server, "tokenFile: token", "tokenFile"),
            (server, "client-certificate: crt", "client-certificate"),
            (server, "client-key: key", "client-key"),
            ("certificate-authority: ca", "", "certificate-authority"),
            (
                "insecure-skip-tls-verify: true",
                "",
                "insecure-skip-tls-verify",
            ),
            ("proxy-url: 'http://proxy.test'", "", "proxy-url"),
            ("server: 'http://member.test'", "", "not https"),
        ] {
            let fault = read(cluster, user).await.err().unwrap();
            assert!(
                fault.reason == "KubeconfigRefused" && fault.message.contains(field),
                "{fault}"
            );
        }
        assert_eq!(
            read(server, "token: [hunter2").await.err().unwrap().message,
            "the kubeconfig cannot be parsed"
        );

        let old = read(server, "token: a").await.unwrap();
        let new = read(server, "token: b").await.unwrap();
        assert_eq!(
            (old.identity, new.token.as_deref()),
            (new.identity, Some("b"))
        );
    }
}
