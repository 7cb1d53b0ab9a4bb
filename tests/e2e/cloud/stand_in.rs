//! A server on one loopback port that stands in for a bucket, for a proxy to every other host, and for any service that
//! a test describes. It speaks HTTP with or without TLS.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};

use crate::sandbox::{Output, Sandbox};

/// A made-up status, for which the server closes the connection without an answer.
pub const HANG_UP: u16 = 0;
/// A made-up status, for which the bucket does what was asked, and then says nothing until the client gives up.
pub const ACT_AND_STALL: u16 = 1;

/// An HTTP request as the server received it.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub method: String,
    pub path: String,
    headers: BTreeMap<String, String>,
    pub body: String,
    pub has_client_certificate: bool,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

/// A test's own status and body for a request. `None` leaves the request to the bucket.
type Answers = dyn Fn(&Request) -> Option<(u16, String)> + Send + Sync;

struct Server {
    answers: Box<Answers>,
    tls: Arc<ServerConfig>,
    requests: Mutex<Vec<Request>>,
    objects: Mutex<BTreeMap<String, String>>,
}

/// A running server, with a sandbox in which to run terrace against it. The sandbox has the certificate authority
/// `~/tls/ca.pem`, and `server.pem` with `server.key` beside it.
pub struct StandIn {
    sandbox: Sandbox,
    server: Arc<Server>,
    pub port: u16,
}

impl StandIn {
    pub fn start(answers: impl Fn(&Request) -> Option<(u16, String)> + Send + Sync + 'static) -> Self {
        let sandbox = Sandbox::without_git();
        let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        sandbox.sh(&format!(
            "mkdir ~/tls; cd ~/tls; {new} -subj /CN=authority -keyout ca.key -out ca.pem
            {new} -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
              -addext basicConstraints=critical,CA:FALSE -addext 'subjectAltName=DNS:localhost,DNS:vault.test,\
              DNS:iamcredentials.googleapis.com,DNS:bucket.s3-fips.us-east-2.amazonaws.com'"
        ));
        let server = Arc::new(Server {
            answers: Box::new(answers),
            tls: tls(&sandbox),
            requests: Mutex::default(),
            objects: Mutex::default(),
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let shared = server.clone();
        std::thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let server = shared.clone();
                std::thread::spawn(move || server.accept(connection));
            }
        });
        Self { sandbox, server, port }
    }

    /// Runs a script in which `$HERE` is the stand-in, as is every default address. Returns its requests too.
    pub fn run(&self, script: &str) -> (Output, Vec<Request>) {
        let output = self.attempt(&format!(
            "export PORT={} HERE=http://127.0.0.1:{0} GCE_METADATA_HOST=127.0.0.1:{0} AWS_EC2_METADATA_DISABLED=false
            export HTTPS_PROXY=$HERE NO_PROXY=127.0.0.1,localhost AWS_EC2_METADATA_SERVICE_ENDPOINT=$HERE
            export AWS_ENDPOINT_URL=$HERE GOOGLE_BASE_URL=$HERE VAULT_ADDR=$HERE
            {script}",
            self.port
        ));
        (output, std::mem::take(&mut self.server.requests.lock()))
    }

    /// The content of the bucket's object at `path`.
    pub fn object(&self, path: &str) -> Option<String> {
        self.server.objects.lock().get(path).cloned()
    }

    /// Writes one new value to `store`, after the shell words `prefix`.
    pub fn write_to(&self, store: &str, prefix: &str) -> (Output, Vec<Request>) {
        self.run(&format!("{prefix} terrace layer --store \"{store}\" set-env NAME $$"))
    }

    /// Writes as [`Self::write_to`] does, which must succeed, and returns the request that stored the value.
    #[track_caller]
    pub fn written(&self, store: &str, prefix: &str) -> Request {
        let (output, requests) = self.write_to(store, prefix);
        output.ok();
        requests.into_iter().rfind(|request| request.method == "PUT").unwrap()
    }

    /// Asserts that [`Self::write_to`] fails with each of `words`, before the bucket gets any request.
    #[track_caller]
    pub fn refuses(&self, store: &str, prefix: &str, words: &[&str]) -> Output {
        let (output, requests) = self.write_to(store, prefix);
        assert!(requests.iter().all(|request| !request.path.contains("/team/")), "{requests:?}");
        output.refused(words)
    }
}

impl Deref for StandIn {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

/// The server's TLS settings. A client may present a certificate, but need not.
fn tls(sandbox: &Sandbox) -> Arc<ServerConfig> {
    #[allow(deprecated, reason = "it is the provider that terrace is built with")]
    let provider = rustls::crypto::ring::default_provider();
    let provider = Arc::new(provider);
    let file = |name| sandbox.home.join("tls").join(name);
    let mut authorities = RootCertStore::empty();
    authorities.add(CertificateDer::from_pem_file(file("ca.pem")).unwrap()).unwrap();
    let clients = WebPkiClientVerifier::builder_with_provider(authorities.into(), provider.clone())
        .allow_unauthenticated()
        .build()
        .unwrap();
    let certificate = CertificateDer::from_pem_file(file("server.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(file("server.key")).unwrap();
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(clients);
    config.with_single_cert(vec![certificate], key).unwrap().into()
}

impl Server {
    /// Answers the one request of a connection, after any `CONNECT` and TLS handshake.
    fn accept(&self, mut connection: TcpStream) -> io::Result<()> {
        const HANDSHAKE: u8 = 22;
        let mut first = [0];
        connection.peek(&mut first)?;
        if first != [HANDSHAKE] {
            let request = read_request(&mut connection)?;
            if request.method != "CONNECT" {
                return self.answer(request, &mut connection);
            }
            connection.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        }
        let mut stream = StreamOwned::new(ServerConnection::new(self.tls.clone()).unwrap(), connection);
        let request = read_request(&mut stream)?;
        self.answer(
            Request { has_client_certificate: stream.conn.peer_certificates().is_some(), ..request },
            &mut stream,
        )
    }

    fn answer(&self, request: Request, out: &mut (impl Read + Write)) -> io::Result<()> {
        self.requests.lock().push(request.clone());
        let (status, body) = (self.answers)(&request).unwrap_or_else(|| self.bucket(&request));
        if status == ACT_AND_STALL {
            self.bucket(&request);
            return out.read(&mut [0]).map(drop);
        }
        if status == HANG_UP {
            return Ok(());
        }
        let fixed = "Connection: close\r\nETag: \"1\"\r\nx-goog-generation: 1\r\nMetadata-Flavor: Google\r\n\
            Last-Modified: Mon, 01 Jan 2024 00:00:00 GMT\r\nx-aws-ec2-metadata-token-ttl-seconds: 600";
        write!(out, "HTTP/1.1 {status} -\r\n{fixed}\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
        out.flush()
    }

    /// Answers as a bucket with conditional writes would.
    fn bucket(&self, request: &Request) -> (u16, String) {
        let mut objects = self.objects.lock();
        match (request.method.as_str(), objects.get(&request.path)) {
            ("PUT", Some(_)) if request.header("if-none-match") == "*" => (412, String::new()),
            ("PUT", _) => {
                objects.insert(request.path.clone(), request.body.clone());
                (200, String::new())
            }
            (_, Some(object)) => (200, object.clone()),
            (_, None) => (404, String::new()),
        }
    }
}

fn read_request(stream: &mut impl Read) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let head = reader.by_ref().lines().take_while(|line| line.as_ref().is_ok_and(|line| !line.is_empty()));
    let head: Vec<String> = head.collect::<io::Result<_>>()?;
    let mut words = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ').map(str::to_owned);
    let fields = head.iter().filter_map(|line| line.split_once(": "));
    let mut request = Request {
        method: words.next().unwrap(),
        path: words.next().unwrap().replace("%2F", "/"),
        headers: fields.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect(),
        ..Request::default()
    };
    reader.take(request.header("content-length").parse().unwrap_or(0)).read_to_string(&mut request.body)?;
    Ok(request)
}
