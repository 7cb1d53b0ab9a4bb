//! One running provider, started as Terraform would start it.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use bytes::Bytes;
use h2::client::SendRequest;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::sync::OnceCell;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::grpc::{self, GrpcCall, Protocol};
use super::package::Package;
use super::{Context, Fault};

/// Terraform's magic cookie. It is no secret, and only tells a provider that Terraform has started it, and not a
/// person.
const COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
/// By how many percent a provider's heap grows before Go collects its garbage. Go's default is 100, with which
/// a large provider spends much of its start on collecting. A user's own `GOGC` wins.
const GO_HEAP_GROWTH: &str = "400";
// Terraform waits as long.
const TIME_TO_START: Duration = Duration::from_secs(60);
const TIME_TO_END: Duration = Duration::from_secs(2);

/// A provider process and the connection to it. Dropping it kills the process.
pub(super) struct ProviderProcess {
    pub protocol: Protocol,
    pub client: SendRequest<Bytes>,
    /// Set once the process has been asked for its schema, or has turned out not to need that.
    pub is_set_up: OnceCell<()>,
    /// The task that reads the provider's standard output, and so ends when the process does.
    output: tokio::sync::Mutex<JoinHandle<()>>,
    _child: GuardedChild,
}

impl ProviderProcess {
    /// Starts the provider, and connects to it. `sockets` is a directory that only this user can enter.
    pub async fn start(package: &Package, context: &Context, sockets: &Path) -> Result<Self, Fault> {
        let mut command = crate::base::process::command(&package.executable, &context.dir);
        command.env_clear().env("GOGC", GO_HEAP_GROWTH).envs(&context.env).env_remove("PLUGIN_CLIENT_CERT");
        command.env("TF_PLUGIN_MAGIC_COOKIE", COOKIE).env("PLUGIN_PROTOCOL_VERSIONS", "5,6");
        command.env("PLUGIN_UNIX_SOCKET_DIR", sockets);
        // Standard error has the provider's log, which Terraform drops unless `TF_LOG` is set.
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = GuardedChild::spawn(&mut command)?;

        let not_started = || Fault(format!("the provider {} did not start", package.address));
        let stdout = child.provider.stdout.take().ok_or_else(not_started)?;
        let mut stdout = BufReader::new(pipe::Receiver::from_owned_fd(stdout.into())?);
        let mut greeting = String::new();
        let mut first_line = (&mut stdout).take(16 << 10);
        timeout(TIME_TO_START, first_line.read_line(&mut greeting)).await.map_err(|_| not_started())??;
        let (protocol, socket) = parse_greeting(&greeting).ok_or_else(not_started)?;
        let client = connect(socket, sockets).await?;

        tokio::spawn(drop_printed_text(client.clone()));
        let output =
            tokio::spawn(async move { _ = tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await });
        Ok(Self { protocol, client, is_set_up: OnceCell::new(), output: output.into(), _child: child })
    }

    /// The provider's answer to `GetProviderSchema`.
    pub async fn fetch_schema(&self) -> Result<Bytes, Fault> {
        let answer = GrpcCall::empty(self.protocol.schema_path()).fetch(&self.client).await?;
        _ = self.is_set_up.set(());
        answer.ok_or_else(|| Fault::new("a provider has no schema"))
    }

    /// Asks the provider to end, and gives it the time to clean up, such as to close a tunnel.
    pub async fn shut_down(&self) {
        let end = async {
            // The provider closes the connection instead of answering.
            _ = GrpcCall::empty("/plugin.GRPCController/Shutdown").fetch(&self.client).await;
            _ = (&mut *self.output.lock().await).await;
        };
        _ = timeout(TIME_TO_END, end).await;
    }
}

/// Reads a line such as `1|5|unix|/tmp/plugin123|grpc|`. A certificate at its end would mean TLS.
fn parse_greeting(line: &str) -> Option<(Protocol, &Path)> {
    let parts: Vec<_> = line.trim().split('|').collect();
    match parts[..] {
        ["1", protocol, "unix", socket, "grpc"] | ["1", protocol, "unix", socket, "grpc", "", ..] => {
            Some((Protocol::parse(protocol)?, Path::new(socket)))
        }
        _ => None,
    }
}

/// Connects to a provider's socket and removes it. It fails if other users could have reached the socket.
async fn connect(socket: &Path, private_dir: &Path) -> Result<SendRequest<Bytes>, Fault> {
    // Older providers ignore the directory that they are given. To connect, a user must be allowed to write.
    let is_closed = |path: &Path, bits: u32| path.metadata().is_ok_and(|it| it.mode() & bits == 0);
    let is_private = socket.starts_with(private_dir)
        || is_closed(socket, 0o022)
        || socket.parent().is_some_and(|dir| is_closed(dir, 0o077));
    let stream = UnixStream::connect(socket).await?;
    // One connection is all that is needed, and without its name nobody else can make one.
    std::fs::remove_file(socket)?;
    if !is_private {
        return Err(Fault::new("a provider opened a socket that other users could reach"));
    }
    let mut settings = h2::client::Builder::new();
    settings.initial_window_size(grpc::WINDOW).initial_connection_window_size(grpc::WINDOW);
    let (client, connection) = settings.handshake(stream).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// Reads and drops what a provider prints, which it sends through a call of its own. If nobody reads that, the provider
/// comes to a halt.
async fn drop_printed_text(client: SendRequest<Bytes>) {
    if let Ok(mut answer) = GrpcCall::empty("/plugin.GRPCStdio/StreamStdio").send(&client).await {
        while let Ok(Some(_)) = grpc::next_chunk(answer.body_mut()).await {}
    }
}

/// A provider, and a shell that kills it if terrace dies first. A provider never ends by itself.
///
/// The provider stays in terrace's process group, where a credential helper can ask for a code on the terminal.
struct GuardedChild {
    provider: Child,
    guard: Child,
}

impl GuardedChild {
    fn spawn(command: &mut Command) -> std::io::Result<Self> {
        // The guard reads the provider's number. If its input then ends without another line, terrace is gone.
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "trap '' HUP INT QUIT TERM; read pid && { read _ || kill -KILL $pid; }"]);
        shell.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut guard = shell.process_group(0).spawn()?;
        let provider = command.spawn().inspect_err(|_| _ = guard.wait())?;
        let mut child = Self { provider, guard };
        child.tell_guard(&format!("{}\n", child.provider.id()))?;
        Ok(child)
    }

    fn tell_guard(&mut self, line: &str) -> std::io::Result<()> {
        match &mut self.guard.stdin {
            Some(input) => input.write_all(line.as_bytes()),
            None => Err(std::io::ErrorKind::BrokenPipe.into()),
        }
    }
}

impl Drop for GuardedChild {
    fn drop(&mut self) {
        _ = self.provider.kill();
        // The guard goes before the provider is waited for, since its number is then free for another process.
        _ = self.tell_guard("\n");
        _ = self.guard.wait();
        _ = self.provider.wait();
    }
}
