//! Provides one installation in the throw-away cluster, and a namespace in it for each test.

use std::any::Any;
use std::net::IpAddr;
use std::ops::Deref;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::RwLock;

use crate::layers::minio::{BUCKET, Minio};
use crate::sandbox::{Output, Sandbox, TERRACE};

pub const IMAGE: &str = "localhost/terrace:test";
/// OpenTofu and a shell, with neither terrace nor a C library.
pub const BARE_IMAGE: &str = "localhost/tofu:test";
pub const TIMEOUT: Duration = Duration::from_secs(120);

/// A root module whose one resource follows `var.value`.
pub const MODULE: &str = r#"
variable "value" { default = "first" }
resource "terraform_data" "it" { input = var.value }
output "value" { value = terraform_data.it.output }
"#;

/// The lock on the shared operator. Tests that stop or reconfigure it hold this for writing.
static OPERATOR: RwLock<()> = RwLock::new(());

pub static BACKUPS: LazyLock<Minio> = LazyLock::new(|| Minio::start_on(host_ip()));

/// The images and the installation, which the first test makes for all.
static INSTALLED: LazyLock<()> = LazyLock::new(|| {
    let admin = connected_sandbox(&[]);
    let credentials: String = BACKUPS
        .env()
        .iter()
        .filter(|(name, _)| !matches!(*name, "AWS_ENDPOINT_URL" | "AWS_REGION"))
        .map(|(name, value)| format!(" --from-literal={name}={value}"))
        .collect();
    admin.sh(&format!(
        "export TEST_CLUSTER_CACHE='{cache}'
        strip -o terrace '{TERRACE}'
        test-cluster-image {IMAGE} terrace \"$(command -v tofu)\"
        install -D -t loader/lib64 /lib64/ld-linux-x86-64.so.2
        test-cluster-image {BARE_IMAGE} loader \"$(command -v tofu)\"
        kubectl create namespace terrace; kubectl -n terrace create secret generic terrace {credentials}",
        cache = std::env::var("TEST_CLUSTER_CACHE").unwrap(),
    ));
    install(&admin, "");
});

/// This machine's address as pods reach it. Only `.ci/test-cluster` sets it, so the tests never touch a real cluster.
pub fn host_ip() -> IpAddr {
    std::env::var("TEST_CLUSTER_HOST_IP").expect("run this test with .ci/cluster-tests").parse().unwrap()
}

/// Runs `remote install` with the test image, the bucket for backups and more `flags`.
pub fn install(admin: &Sandbox, flags: &str) {
    let backups =
        format!("--s3-bucket {BUCKET} --s3-region us-east-1 --s3-endpoint http://{}", BACKUPS.address);
    admin.terrace(&format!("remote install --image {IMAGE} --backup-provider s3 {backups} {flags}")).ok();
}

/// Stores a file in the bucket for backups.
pub fn put_backup(sandbox: &Sandbox, key: &str, file: &str) {
    let script = format!(
        "curl -fsS --aws-sigv4 aws:amz:us-east-1:s3 -u $AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY \
          -H x-amz-content-sha256:UNSIGNED-PAYLOAD -T '{file}' $AWS_ENDPOINT_URL/{BUCKET}/{key}"
    );
    sandbox.capture(sandbox.command("bash").args(["-c", &script]).envs(BACKUPS.env())).ok();
}

/// A sandbox with `files`, whose kubeconfig leads to the test cluster. Panics if there is no such cluster.
fn connected_sandbox(files: &[(&str, &str)]) -> Sandbox {
    host_ip();
    let sandbox = Sandbox::new(files);
    sandbox.write("../home/.kube/config", std::fs::read(std::env::var("KUBECONFIG").unwrap()).unwrap());
    sandbox
}

/// A repository whose kubeconfig is a cluster administrator's, in a new namespace.
pub struct Team {
    sandbox: Sandbox,
    pub namespace: String,
    /// A guard of [`OPERATOR`].
    _operator_guard: Box<dyn Any>,
}

impl Team {
    pub fn new(namespace: &str, files: &[(&str, &str)]) -> Self {
        Self::with_guard(Box::new(OPERATOR.read()), namespace, files)
    }

    /// A team beside which no other test runs.
    pub fn alone(namespace: &str, files: &[(&str, &str)]) -> Self {
        Self::with_guard(Box::new(OPERATOR.write()), namespace, files)
    }

    fn with_guard(operator_guard: Box<dyn Any>, namespace: &str, files: &[(&str, &str)]) -> Self {
        LazyLock::force(&INSTALLED);
        let sandbox = connected_sandbox(files);
        sandbox.sh(&format!(
            "kubectl create namespace {namespace}; kubectl config set-context --current --namespace {namespace}
            kubectl label namespace {namespace} pod-security.kubernetes.io/enforce=restricted"
        ));
        Self { sandbox, namespace: namespace.into(), _operator_guard: operator_guard }
    }

    /// `terrace remote ARGUMENTS`
    pub fn remote(&self, arguments: &str) -> Output {
        self.terrace(&format!("remote {arguments}"))
    }

    /// Builds an image of a shell and one program, and returns its name.
    pub fn image_with(&self, program: &str) -> String {
        self.image_of(&format!("\"$(command -v {program})\""))
    }

    /// Builds an image of a shell and `paths`, which are shell words, and returns its name.
    pub fn image_of(&self, paths: &str) -> String {
        let name = format!("localhost/{}:test", self.namespace);
        let cache = std::env::var("TEST_CLUSTER_CACHE").unwrap();
        self.sh(&format!("TEST_CLUSTER_CACHE='{cache}' test-cluster-image {name} {paths}"));
        name
    }

    /// Binds `role` to `user`, whom `--context USER` then acts as.
    pub fn add_user(&self, user: &str, role: &str) {
        self.sh(&format!(
            "kubectl create rolebinding {user} --clusterrole {role} --user {user}
            for field in client-certificate-data client-key-data; do
              kubectl config set users.{user}.$field $(kubectl config view --raw --minify -o jsonpath={{..$field}})
            done
            kubectl config set users.{user}.act-as {user}
            kubectl config set-context {user} --cluster test --user {user} --namespace {}",
            self.namespace
        ));
    }

    pub fn workspace(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.remote(&format!("workspace show {name} --json")).ok()).unwrap()
    }

    /// The runs of the selected workspace, oldest first.
    pub fn runs(&self) -> Vec<serde_json::Value> {
        serde_json::from_str(&self.remote("runs --json").ok()).unwrap()
    }

    pub fn await_idle(&self) {
        eventually("the runs end", || self.runs().iter().all(|run| run["status"]["finishedAt"].is_string()));
    }
}

impl Deref for Team {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let script = "kubectl get workspaces,runs,pods; kubectl -n terrace logs deployment/terrace-operator --tail 20";
            eprintln!("{}", self.attempt(script));
        }
    }
}

/// Polls until `holds` is true, and fails after [`TIMEOUT`]. `what` describes the condition.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < TIMEOUT, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(250));
    }
}
