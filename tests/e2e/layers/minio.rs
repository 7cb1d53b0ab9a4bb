//! Runs a MinIO server of a test's own, with one empty bucket.

use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub const BUCKET: &str = "terrace";
/// The name of the server's one encryption key.
pub const KMS_KEY: &str = "test-key";
const USER: &str = "test-user";

pub struct Minio {
    pub address: SocketAddr,
    pub user: &'static str,

    dir: tempfile::TempDir,
    server: Option<Child>,
}

impl Minio {
    pub fn start() -> Self {
        Self::start_on(Ipv4Addr::LOCALHOST.into())
    }

    /// Listens on a free port of `ip`, an address of this machine.
    pub fn start_on(ip: IpAddr) -> Self {
        Self::start_with(ip, USER)
    }

    /// A server that accepts only the credentials of `user`.
    pub fn start_as(user: &'static str) -> Self {
        Self::start_with(Ipv4Addr::LOCALHOST.into(), user)
    }

    pub fn password(&self) -> String {
        self.user.replace("user", "password")
    }

    fn start_with(ip: IpAddr, user: &'static str) -> Self {
        let address = TcpListener::bind((ip, 0)).unwrap().local_addr().unwrap();
        let mut minio = Self { address, user, dir: tempfile::tempdir().unwrap(), server: None };
        std::fs::create_dir_all(minio.bucket_dir()).unwrap();
        minio.resume();
        minio
    }

    pub fn url(&self, prefix: &str) -> String {
        format!("s3://{BUCKET}/{prefix}")
    }

    /// What a client needs to reach the server.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        vec![
            ("AWS_ENDPOINT_URL", format!("http://{}", self.address)),
            ("AWS_ACCESS_KEY_ID", self.user.into()),
            ("AWS_SECRET_ACCESS_KEY", self.password()),
            ("AWS_REGION", "us-east-1".into()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
        ]
    }

    /// Where the server keeps the bucket on disk.
    pub fn bucket_dir(&self) -> PathBuf {
        self.dir.path().join("data").join(BUCKET)
    }

    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            _ = server.kill();
            _ = server.wait();
        }
    }

    /// Starts the server, with the address and the objects that it had.
    pub fn resume(&mut self) {
        let mut command = Command::new("minio");
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.dir.path());
        command.envs([("MINIO_ROOT_USER", self.user), ("MINIO_ROOT_PASSWORD", &self.password())]);
        command.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")]);
        command.env("MINIO_KMS_SECRET_KEY", format!("{KMS_KEY}:{}=", "A".repeat(43)));
        command
            .args(["server", "--quiet", "--address", &self.address.to_string()])
            .arg(self.dir.path().join("data"));
        self.server =
            Some(command.stdin(Stdio::null()).stdout(Stdio::null()).spawn().expect("minio is not on PATH"));

        let started = Instant::now();
        while !self.is_ready().unwrap_or(false) {
            assert_eq!(self.server.as_mut().unwrap().try_wait().unwrap(), None, "MinIO has stopped");
            assert!(started.elapsed() < Duration::from_secs(45), "MinIO did not start");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn is_ready(&self) -> std::io::Result<bool> {
        let mut connection = TcpStream::connect(self.address)?;
        connection.set_read_timeout(Some(Duration::from_secs(5)))?;
        connection.write_all(b"GET /minio/health/cluster HTTP/1.1\r\nHost: minio\r\n\r\n")?;
        let mut status = [0; 12];
        connection.read_exact(&mut status)?;
        Ok(status.ends_with(b"200"))
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        self.stop();
    }
}
