//! Opens the socket on which Terraform reaches the plugin, and no other user does.
//!
//! Terraform offers a certificate of its own, on a curve that ring cannot verify. So the caller is recognised by its
//! user, in two ways: the socket is in a private directory, and the kernel says who has connected.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tempfile::TempDir;
use tokio::io::{DuplexStream, copy_bidirectional};
use tokio::net::{UnixListener, UnixStream};
use tokio_rustls::TlsAcceptor;

const NAME: &str = "plugin";

/// A listening Unix socket in a private temporary directory.
pub(super) struct Socket {
    listener: UnixListener,
    dir: TempDir,
    /// The TLS server and its certificate in Base64, as the handshake gives it, if Terraform has asked for TLS.
    tls: Option<(TlsAcceptor, String)>,
}

impl Socket {
    /// Listens on a new Unix socket in a private directory. `with_tls` also makes a self-signed certificate.
    pub fn open(with_tls: bool) -> io::Result<Self> {
        let listen_in = |parent: &Path| {
            let mut private = tempfile::Builder::new();
            let dir =
                private.prefix("terrace-").permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
            io::Result::Ok((UnixListener::bind(dir.path().join(NAME))?, dir))
        };
        // The path of a socket has room for about 100 bytes, which `TMPDIR` may use up.
        let (listener, dir) = listen_in(&std::env::temp_dir()).or_else(|_| listen_in(Path::new("/tmp")))?;
        let tls = if with_tls { Some(self_signed().map_err(io::Error::other)?) } else { None };
        Ok(Self { listener, dir, tls })
    }

    pub fn path(&self) -> PathBuf {
        self.dir.path().join(NAME)
    }

    /// The certificate for the handshake, which is empty without TLS.
    pub fn certificate(&self) -> &str {
        self.tls.as_ref().map_or("", |(_, certificate)| certificate)
    }

    /// Waits for the next connection from this process's own user, and returns its decrypted stream.
    pub async fn accept(&self) -> io::Result<DuplexStream> {
        loop {
            let (connection, _) = self.listener.accept().await?;
            if connection.peer_cred().is_ok_and(|peer| peer.uid() == rustix::process::geteuid().as_raw()) {
                let (ours, theirs) = tokio::io::duplex(64 << 10);
                tokio::spawn(relay(connection, self.tls.as_ref().map(|(tls, _)| tls.clone()), ours));
                return Ok(theirs);
            }
        }
    }
}

/// Copies both ways between `connection` and `plain`, through TLS if that is on.
async fn relay(
    mut connection: UnixStream,
    tls: Option<TlsAcceptor>,
    mut plain: DuplexStream,
) -> io::Result<()> {
    match tls {
        Some(tls) => copy_bidirectional(&mut tls.accept(connection).await?, &mut plain).await.map(drop),
        None => copy_bidirectional(&mut connection, &mut plain).await.map(drop),
    }
}

/// Makes a TLS server with a new certificate, and returns it with that certificate in Base64.
fn self_signed() -> Result<(TlsAcceptor, String), Box<dyn std::error::Error + Send + Sync>> {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is much quicker to build")]
    let provider = rustls::crypto::ring::default_provider();
    let mut config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key.into())?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok((Arc::new(config).into(), base64::prelude::BASE64_STANDARD_NO_PAD.encode(made.cert.der())))
}
