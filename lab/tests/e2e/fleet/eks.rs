//! An EKS member, with moto for AWS and botocore to check every signature.

use std::process::Command;

use tombolo_lab::fleet::{prepare_hub, printed};
use tombolo_lab::{Setup, Tool, tools};

use crate::support::fleet::{hub_command, placed, reason, shows};

#[test]
fn an_eks_member_accepts_our_token_and_credentials_are_renewed() {
    let moto = tools::path(Tool::Moto).unwrap();
    tombolo_lab::run(|lab| {
        let [hub, member] = lab.clusters([Setup::api_server(); 2])?;
        let authority =
            member.kubectl("config view --raw -o jsonpath={..certificate-authority-data}")?;
        let mut command = Command::new(moto.with_file_name("python"));
        command
            .arg(lab.write("eks.py", include_str!("eks.py"))?)
            .args([&format!("https://{}", member.api_address()), &authority]);
        let aws = lab.spawn("aws", command.env("AWS_EC2_METADATA_DISABLED", "true"))?;
        let webhook = "clusters: [{name: a, cluster: {server: 'http://127.0.0.1:4566/authenticate'}}]\nusers: [{name: a, user: {}}]\n\
                       contexts: [{name: a, context: {cluster: a, user: a}}]\ncurrent-context: a";
        let webhook = lab.write("webhook.yaml", webhook)?;
        member.start_api_server_with(&format!(
            "--authentication-token-webhook-config-file {}",
            webhook.display()
        ))?;
        prepare_hub(&hub)?;
        let join = |name: &str, role: &str, part: &str| {
            printed(&format!(
                "fleet join {name} --eks-role arn:aws:iam::123456789012:role/{role} --eks-region eu-west-1 --kinds ConfigMap --print {part}"
            ))
        };
        member.apply(&join("east", "fleet", "member")?)?;
        hub.apply(
            &[
                join("east", "fleet", "hub")?,
                join("greedy", "admin", "hub")?,
                join("absent", "fleet", "hub")?,
                join("other", "fleet", "hub")?,
                join("east", "fleet", "hub --namespace kube-public")?,
            ]
            .join("\n"),
        )?;
        aws.wait_for_log("listening")?;

        let token = lab
            .write("token", "issued-by-the-cluster")?
            .display()
            .to_string();
        for (name, variables) in [
            (
                "keys",
                [
                    ("AWS_ACCESS_KEY_ID", "HUB"),
                    ("AWS_SECRET_ACCESS_KEY", "hub-secret"),
                ],
            ),
            (
                "irsa",
                [
                    ("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/hub"),
                    ("AWS_WEB_IDENTITY_TOKEN_FILE", &token),
                ],
            ),
            (
                "agent",
                [
                    (
                        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
                        "http://127.0.0.1:4566/agent",
                    ),
                    ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &token),
                ],
            ),
        ] {
            let mut command =
                hub_command(&hub, "--fleet-allow-role default=arn:aws:iam::*:role/fleet")?;
            let _process = lab.spawn(
                name,
                command
                    .env_clear()
                    .env("AWS_ENDPOINT_URL", "http://127.0.0.1:4566")
                    .envs(variables),
            )?;
            hub.apply(&placed(
                "ConfigMap",
                name,
                "",
                "cluster: east, data: {from: hub}",
            ))?;
            shows(&member, &format!("configmap {name}"), ".data.from", "hub")?;
            reason(&hub, "fleetmember greedy", "RoleNotAllowed")?;
            reason(&hub, "fleetmember east -n kube-public", "RoleNotAllowed")?;
            reason(&hub, "fleetmember absent", "DescribeClusterFailed")?;
            // It has the same server, which must refuse a token that was signed for another
            // cluster's name.
            reason(&hub, "fleetmember other", "Unauthorized")?;
            // The first hub gets here only by renewing its session ahead of time, as nothing
            // refuses the old one.
            aws.wait_for_log("tokens of 2 sessions")?;
        }
        Ok(())
    });
}
