//! The backend and the proxies. Each proxy keeps connections alive, logs no requests, and sets the
//! same headers.

use std::ffi::OsString;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tombolo_tools::{self as tools, Tool, target_dir};

use super::load::status;
use super::manifests::{self, Routes};
use super::policies;
use crate::bench::harness::{LOAD_CORE, SERVER_CORE, pinned, scratch_dir};
use crate::server::{Server, free_address, openssl};

/// The host and path of the route that takes the load.
pub const HOST: &str = "app-1234.bench.test";
pub const PREFIX: &str = "/app-1234";
pub const SMALL_BYTES: usize = 1 << 10;
pub const LARGE_BYTES: usize = 1 << 20;

/// A folder with a certificate and some files, and the backend that serves those files.
pub struct Site {
    pub folder: PathBuf,
    pub backend: SocketAddr,
    pub secure_backend: SocketAddr,
    _server: Server,
}

pub struct Proxy {
    pub name: &'static str,
    pub server: Server,
    pub folder: PathBuf,
    pub http: SocketAddr,
    https: SocketAddr,
}

impl Proxy {
    /// The arguments that make h2load ask for a file.
    pub fn url(&self, scheme: &str, file: &str) -> String {
        let address = if scheme == "https" {
            self.https
        } else {
            self.http
        };
        format!("--connect-to={address} {scheme}://{HOST}{PREFIX}/{file}")
    }
}

impl Site {
    pub fn new() -> Result<Self> {
        let folder = scratch_dir("http")?;
        let backend = free_address()?;
        fs::create_dir_all(folder.join("files").join(&PREFIX[1..]))?;
        for (name, length) in [("small", SMALL_BYTES), ("large", LARGE_BYTES)] {
            fs::write(
                folder.join(format!("files{PREFIX}/{name}")),
                vec![b'x'; length],
            )?;
        }
        policies::write_files(&folder)?;
        let secure_backend = free_address()?;
        let new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout site.crt.key";
        openssl(
            &folder,
            &format!(
                "req -x509 {new_key} -out site.crt -subj /CN={HOST} -addext subjectAltName=DNS:{HOST}"
            ),
        )?;
        let config = format!(
            "sendfile on;
tcp_nopush on;
open_file_cache max=8;
server {{
  listen {backend};
  listen {secure_backend} ssl;
  ssl_certificate site.crt;
  ssl_certificate_key site.crt.key;
  root files;
}}"
        );
        let mut server = Server::start(
            &mut nginx(&folder, "backend", LOAD_CORE, &config)?,
            &folder.join("backend.log"),
        )?;
        server.wait_until(|| std::net::TcpStream::connect(backend).is_ok())?;
        Ok(Self {
            folder,
            backend,
            secure_backend,
            _server: server,
        })
    }

    /// More than one worker get both cores, and share one with the load.
    pub fn tombolo(
        &self,
        name: &'static str,
        binary: &Path,
        routes: Routes,
        workers: u32,
    ) -> Result<Proxy> {
        let command = if workers == 1 {
            pinned(SERVER_CORE, binary)?
        } else {
            Command::new(binary)
        };
        self.start_tombolo(name, command, routes, workers)
    }

    /// One route and one worker, run by a command line that ends in the binary.
    pub fn tombolo_under(
        &self,
        name: &'static str,
        command_line: &[OsString],
        routes: Routes,
    ) -> Result<Proxy> {
        let mut command = pinned(SERVER_CORE, command_line[0].as_ref())?;
        command.args(&command_line[1..]);
        self.start_tombolo(name, command, routes, 1)
    }

    fn start_tombolo(
        &self,
        name: &'static str,
        mut command: Command,
        routes: Routes,
        workers: u32,
    ) -> Result<Proxy> {
        self.start(name, |http, https| {
            let file = format!("tombolo-{}.yaml", http.port());
            fs::write(
                self.folder.join(&file),
                manifests::write(self, http.port(), https.port(), routes)?,
            )?;
            command.args([
                "run",
                "--roles",
                "gateway",
                "--files",
                &file,
                "--workers",
                &workers.to_string(),
            ]);
            command.args(["--admin-listen", &free_address()?.to_string()]);
            Ok(command)
        })
    }

    /// `directives` go into its `http` block.
    pub fn nginx(&self, directives: &str) -> Result<Proxy> {
        let backend = self.backend;
        self.start("nginx", |http, https| {
            let config = format!(
                r#"upstream app {{ server {backend}; keepalive 128; keepalive_requests 1000000000; }}
{directives}
server {{
  listen {http};
  listen {https} ssl;
  http2 on;
  ssl_certificate site.crt;
  ssl_certificate_key site.crt.key;
  location {PREFIX}/ {{
    proxy_pass http://app;
    proxy_http_version 1.1;
    proxy_buffers 16 64k;
    proxy_max_temp_file_size 0;
    proxy_set_header Connection "";
    proxy_set_header Host $host;
    proxy_set_header X-Forwarded-For $remote_addr;
    proxy_set_header X-Forwarded-Proto $scheme;
    proxy_set_header X-Forwarded-Host $host;
    proxy_set_header X-Forwarded-Port $server_port;
  }}
}}"#
            );
            nginx(&self.folder, "nginx", SERVER_CORE, &config)
        })
    }

    pub fn haproxy(&self) -> Result<Proxy> {
        let backend = self.backend;
        self.start("HAProxy", |http, https| {
            self.haproxy_with(&format!(
                "frontend site
  bind {http}
  bind {https} ssl crt site.crt alpn h2,http/1.1
  option forwardfor
  http-request set-header X-Forwarded-Proto %[ssl_fc,iif(https,http)]
  http-request set-header X-Forwarded-Host %[req.hdr(host)]
  http-request set-header X-Forwarded-Port %[dst_port]
  use_backend app if {{ path_beg {PREFIX}/ }}
backend app
  http-reuse always
  server app {backend}
"
            ))
        })
    }

    /// As [`Routes::Tunnels`].
    pub fn haproxy_tunnels(&self) -> Result<Proxy> {
        let Self {
            backend,
            secure_backend,
            ..
        } = self;
        self.start("HAProxy", |tcp, tls| {
            self.haproxy_with(&format!(
                "listen plain
  mode tcp
  option splice-auto
  bind {tcp}
  server app {backend}
listen secure
  mode tcp
  option splice-auto
  bind {tls}
  tcp-request inspect-delay 5s
  tcp-request content accept if {{ req.ssl_sni -i {HOST} }}
  tcp-request content reject
  server app {secure_backend}
"
            ))
        })
    }

    fn haproxy_with(&self, sections: &str) -> Result<Command> {
        let config = format!(
            "global
  nbthread 1
  maxconn 10500
  maxpipes 128
  fd-hard-limit 12000
  no strict-limits
defaults
  mode http
  timeout connect 5s
  timeout client 75s
  timeout server 75s
{sections}"
        );
        fs::write(self.folder.join("haproxy.cfg"), config)?;
        let mut command = pinned(SERVER_CORE, &tools::path(Tool::Haproxy)?)?;
        command.args(["-db", "-f", "haproxy.cfg"]);
        Ok(command)
    }

    /// It serves only plain HTTP, with small bodies.
    pub fn relay(&self) -> Result<Proxy> {
        tools::run(crate::cargo("build").args(["--release", "--package", "tombolo-relay"]))?;
        self.start("A bare relay", |http, _| {
            let mut command = pinned(SERVER_CORE, &target_dir().join("release/tombolo-relay"))?;
            command.args([http, self.backend].map(|address| address.to_string()));
            Ok(command)
        })
    }

    pub fn traefik(&self) -> Result<Proxy> {
        let backend = self.backend;
        self.start("Traefik", |http, https| {
            let config = format!(
                r#"http:
  routers:
    plain: {{entryPoints: [http], rule: "PathPrefix(`{PREFIX}`)", service: app}}
    secure: {{entryPoints: [https], rule: "PathPrefix(`{PREFIX}`)", service: app, tls: {{}}}}
  services:
    app: {{loadBalancer: {{servers: [{{url: "http://{backend}"}}]}}}}
tls:
  stores:
    default: {{defaultCertificate: {{certFile: site.crt, keyFile: site.crt.key}}}}
"#
            );
            fs::write(self.folder.join("traefik-routes.yaml"), config)?;
            let mut command = pinned(SERVER_CORE, &tools::path(Tool::Traefik)?)?;
            command.args([
                "--global.checkNewVersion=false",
                "--global.sendAnonymousUsage=false",
            ]);
            command.args([
                "--providers.file.filename=traefik-routes.yaml",
                "--providers.file.watch=false",
            ]);
            command.args([
                format!("--entryPoints.http.address={http}"),
                format!("--entryPoints.https.address={https}"),
            ]);
            Ok(command)
        })
    }

    fn start(
        &self,
        name: &'static str,
        launch: impl FnOnce(SocketAddr, SocketAddr) -> Result<Command>,
    ) -> Result<Proxy> {
        let http = free_address()?;
        let https = free_address()?;
        let folder = self.folder.clone();
        let mut server = Server::start(
            launch(http, https)?.current_dir(&folder),
            &folder.join(format!("{name}.log")),
        )?;
        // A guarded one has no page for a client without credentials.
        server.wait_until(|| matches!(status(http), Ok(200 | 401)))?;
        Ok(Proxy {
            name,
            server,
            folder,
            http,
            https,
        })
    }
}

/// One process, with no master beside it, whose `http` block ends in `config`.
fn nginx(folder: &Path, name: &str, core: usize, config: &str) -> Result<Command> {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path temp;"));
    let config = format!(
        "daemon off;
master_process off;
# Only root heeds this, and would otherwise need a group called nobody.
user root;
pid {name}.pid;
error_log stderr;
events {{ worker_connections 12000; }}
http {{
access_log off;
keepalive_requests 1000000000;
{}
{config}
}}
",
        temporary.join("\n")
    );
    let file = folder.join(format!("{name}.conf"));
    fs::write(&file, config)?;
    let mut command = pinned(core, &tools::path(Tool::Nginx)?)?;
    command
        .args(["-e", "stderr", "-p"])
        .arg(folder)
        .arg("-c")
        .arg(file);
    Ok(command)
}
