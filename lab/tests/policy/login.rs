use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tombolo_lab::{Lab, Process, Signal, Tool, curl, tools};

use crate::support::*;
use crate::{replica, valkey};

const SITE: &str = include_str!("site.yaml");
const FLAGS: &str = "--allow-callout 127.0.0.1 --rate-limit-store redis://:sesame@127.0.0.1";

/// Stands for a load balancer that gives every other request to each replica.
const FRONT: &str = "
daemon off; master_process off; pid nginx.pid; error_log stderr; user root;
events {}
http {
  access_log off;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
  large_client_header_buffers 4 32k;
  upstream replicas { server 127.0.0.2:8080 max_fails=0; server 127.0.0.3:8080 max_fails=0; }
  server {
    listen 127.0.0.1:8000;
    location / { proxy_pass http://replicas; proxy_set_header Host $http_host; proxy_buffer_size 32k; proxy_buffers 8 32k; }
  }
}";

struct Browser {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Browser {
    fn start(lab: &Lab) -> Result<Self> {
        let mut command = node("browser.mjs")?;
        command
            .arg(tools::on_system("chromium").context("install Chromium")?)
            .env("HOME", lab.dir());
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let answers = BufReader::new(process.stdout.take().context("no output")?);
        Ok(Self { process, answers })
    }

    fn step(&mut self, step: &str) -> Result<Value> {
        writeln!(self.process.stdin.as_mut().context("no input")?, "{step}")?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        serde_json::from_str(&line).with_context(|| format!("the browser failed to {step}"))
    }

    /// Returns the headers that the backend got.
    fn visit(&mut self, url: &str, must_log_in: bool) -> Result<Value> {
        let page = self.step(&format!("visit {url} ada"))?;
        ensure!(
            page["url"] == url && page["status"] == 200 && page["wasAsked"] == must_log_in,
            "{page}"
        );
        let echoed: Value = serde_json::from_str(page["body"].as_str().context("no body")?)?;
        Ok(echoed["headers"].clone())
    }
}

fn node(script: &str) -> Result<Command> {
    let mut command = Command::new(tools::path(Tool::Node)?);
    command
        .arg(tools::repository().join("lab/tests/policy").join(script))
        .arg(tools::node_packages()?);
    Ok(command)
}

struct Site {
    files: PathBuf,
    replicas: [Process; 2],
    provider: Process,
    _others: [Process; 3],
}

impl Site {
    fn install_tools() {
        tools::install(&[Tool::Nginx, Tool::Oauth2Proxy, Tool::Valkey]).unwrap();
        tools::node_packages().unwrap();
    }

    fn start(lab: &Lab) -> Result<Self> {
        let provider = lab.spawn("provider", &mut node("provider.mjs")?)?;
        provider.wait_for_log("listening")?;
        let mut nginx = Command::new(tools::path(Tool::Nginx)?);
        nginx
            .args(["-e", "stderr", "-p"])
            .arg(lab.dir())
            .arg("-c")
            .arg(lab.write("nginx.conf", FRONT)?);
        let files = lab.write("site.yaml", SITE)?;
        let store = valkey(lab)?;
        let site = Self {
            replicas: [
                replica(lab, 2, &files, FLAGS)?,
                replica(lab, 3, &files, FLAGS)?,
            ],
            _others: [lab.spawn("nginx", &mut nginx)?, echo_backend(lab)?, store],
            files,
            provider,
        };
        answers("-H 'Host: shop.test' http://127.0.0.1:8000/", 200)?;
        Ok(site)
    }

    fn restart_replicas(&mut self, lab: &Lab) -> Result<()> {
        for (number, process) in (2..).zip(&mut self.replicas) {
            process.signal(Signal::SIGKILL)?;
            process.wait()?;
            *process = replica(lab, number, &self.files, FLAGS)?;
        }
        Ok(())
    }
}

#[test]
fn a_user_logs_in_once_for_two_replicas_a_restart_and_a_renewal() {
    Site::install_tools();
    tombolo_lab::run(|lab| {
        let mut site = Site::start(lab)?;
        let mut browser = Browser::start(lab)?;
        browser.visit("http://shop.test:8000/", false)?;
        ensure!(browser.step("fetch /admin")? == json!([401, 401, 401, 401]));

        let wanted = "http://shop.test:8000/admin/orders?page=2";
        let headers = browser.visit(wanted, true)?;
        ensure!(
            headers["X-Email"] == json!(["ada@id.test"]) && headers["Cookie"].is_null(),
            "{headers}"
        );
        site.restart_replicas(lab)?;
        browser.visit(wanted, false)?;

        // The provider's tokens last four seconds.
        sleep(Duration::from_secs(5));
        ensure!(browser.step("fetch /admin")? == json!([200, 200, 200, 200]));
        site.provider.wait_for_log("granted refresh_token")?;
        ensure!(
            site.provider
                .logs()
                .matches("granted authorization_code")
                .count()
                == 1
        );

        let arrived = browser.step("open http://shop.test:8000/oauth2/logout")?;
        ensure!(
            arrived == "http://127.0.0.1:9000/session/end?client_id=shop",
            "{arrived}"
        );
        browser.visit("http://shop.test:8000/", false)?;
        ensure!(browser.step("fetch /admin")? == json!([401, 401, 401, 401]));

        browser.step("forget")?;
        ensure!(browser.step(&format!("visit {wanted} eve"))?["status"] == 403);
        ensure!(
            site.replicas
                .iter()
                .all(|it| !it.logs().contains("client-secret"))
        );

        // Somebody else's login cannot be finished in this browser.
        let began =
            curl("-H 'Host: shop.test:8000' -H 'Accept: text/html' http://127.0.0.1:8000/admin")?;
        let foreign = browser.step(&format!(
            "visit {} eve",
            began.header("location").context("no redirect")?
        ))?;
        ensure!(foreign["status"] == 400, "{foreign}");
        Ok(())
    });
}

#[test]
fn oauth2_proxy_logs_a_user_in_for_two_replicas_and_a_restart() {
    Site::install_tools();
    tombolo_lab::run(|lab| {
        let mut site = Site::start(lab)?;
        let flags = "--provider=oidc --oidc-issuer-url=http://127.0.0.1:9000 --client-id=blog --client-secret=client-secret \
            --redirect-url=http://blog.test:8000/oauth2/callback --cookie-secret=0123456789abcdef --cookie-secure=false \
            --email-domain=* --whitelist-domain=blog.test:8000 --code-challenge-method=S256 --scope=openid+email \
            --set-xauthrequest --reverse-proxy --upstream=static://202 --http-address=127.0.0.1:4180";
        let flags = flags.split_whitespace().map(|it| it.replace('+', " "));
        let authoriser = lab.spawn(
            "oauth2-proxy",
            Command::new(tools::path(Tool::Oauth2Proxy)?).args(flags),
        )?;
        answers("-H 'Host: blog.test' http://127.0.0.1:8000/", 401)?;

        let mut browser = Browser::start(lab)?;
        let wanted = "http://blog.test:8000/drafts?page=2";
        ensure!(browser.visit(wanted, true)?["X-Auth-Request-Email"] == json!(["ada@id.test"]));
        site.restart_replicas(lab)?;
        browser.visit(wanted, false)?;
        ensure!(browser.step("fetch /drafts")? == json!([200, 200, 200, 200]));

        authoriser.signal(Signal::SIGKILL)?;
        authoriser.wait()?;
        ensure!(browser.step("fetch /drafts")? == json!([503, 503, 503, 503]));
        Ok(())
    });
}

#[test]
fn the_providers_token_passes_for_its_audience_and_only_as_it_was_signed() {
    Site::install_tools();
    tombolo_lab::run(|lab| {
        let _site = Site::start(lab)?;
        let token = |audience: &str| {
            let form = format!("-d grant_type=client_credentials -d resource={audience}");
            let granted = curl(&format!(
                "-u shop:client-secret {form} http://127.0.0.1:9000/token"
            ))?
            .json()?;
            granted["access_token"]
                .as_str()
                .map(str::to_owned)
                .with_context(|| format!("{granted}"))
        };
        let (ours, theirs) = (
            token("https://api.shop.test")?,
            token("https://api.blog.test")?,
        );
        let ((claims, _), (_, signature)) = ours
            .rsplit_once('.')
            .zip(theirs.rsplit_once('.'))
            .context("no JWT")?;
        for (token, status) in [
            (&ours, 200),
            (&theirs, 401),
            (&format!("{claims}.{signature}"), 401),
        ] {
            let reply = curl(&format!(
                "-H 'Host: shop.test' -H 'Authorization: Bearer {token}' http://127.0.0.1:8000/admin/api"
            ))?;
            ensure!(reply.status == status, "{reply:?}");
        }
        Ok(())
    });
}
