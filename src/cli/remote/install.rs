//! `terrace remote install` and `uninstall`

use std::process::ExitCode;
use std::time::Duration;

use super::target::Target;
use super::values::{self, Pairs};
use super::{Context, Outcome};
use crate::diagnostic::{Diagnostic, Result};
use crate::remote::install::{self, Installation};

const NAMESPACE: &str = "terrace";
/// A release is built with the name of the image that is published beside it.
const IMAGE: &str = match option_env!("TERRACE_RELEASE_IMAGE") {
    Some(published) => published,
    None => concat!("terrace:", env!("CARGO_PKG_VERSION")),
};

/// Install or upgrade the resources, the operator and the roles
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  terrace remote install --image registry.example.com/terrace:1 --s3-bucket backups"
)]
pub(super) struct Install {
    /// The image that the Dockerfile builds, for the operator and by default for runs
    #[arg(long, default_value = IMAGE)]
    image: String,
    /// Print the manifests instead, without contacting a cluster
    #[arg(long)]
    dry_run: bool,
    /// Install only the custom resource definitions
    #[arg(long)]
    crds_only: bool,
    /// Annotations for the operator's service account, as for workload identity
    #[arg(long, value_name = "NAME=VALUE,...", value_parser = values::pairs)]
    sa_annotations: Vec<Pairs>,
    /// How long a finished run, its pod and its output are kept
    #[arg(long, default_value = "1h", value_name = "TIME", value_parser = values::duration)]
    keep_runs: Duration,
    /// Wait until the operator runs
    #[arg(long, default_value_t = true, num_args = 0..=1, require_equals = true, default_missing_value = "true", action = clap::ArgAction::Set)]
    wait: bool,
    /// How long to wait
    #[arg(long, default_value = "2m", value_name = "TIME", value_parser = values::duration)]
    timeout: Duration,
    #[command(flatten)]
    backups: Backups,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Backup options")]
struct Backups {
    /// Where to back up state [default: that of the bucket given]
    #[arg(long, requires_ifs = [("s3", "s3_bucket"), ("gcs", "gcs_bucket")], value_parser = ["s3", "gcs"])]
    backup_provider: Option<String>,
    /// Back up state to this S3 bucket
    #[arg(long, value_name = "BUCKET[/PREFIX]", conflicts_with = "gcs_bucket")]
    s3_bucket: Option<String>,
    /// The region of the S3 bucket
    #[arg(long, value_name = "REGION", requires = "s3_bucket", conflicts_with = "gcs_bucket")]
    s3_region: Option<String>,
    /// The URL of a server that speaks S3, such as MinIO
    #[arg(long, value_name = "URL", requires = "s3_bucket", conflicts_with = "gcs_bucket")]
    s3_endpoint: Option<String>,
    /// Back up state to this Google Cloud Storage bucket
    #[arg(long, value_name = "BUCKET[/PREFIX]")]
    gcs_bucket: Option<String>,
}

impl Backups {
    fn location(self) -> Result<Option<String>> {
        let (provider, scheme, bucket) = match (self.s3_bucket, self.gcs_bucket) {
            (Some(bucket), _) => ("s3", "s3", bucket),
            (_, Some(bucket)) => ("gcs", "gs", bucket),
            (None, None) => return Ok(None),
        };
        if self.backup_provider.is_some_and(|given| given != provider) {
            return Err(Diagnostic::error(format!(
                "`--{provider}-bucket` needs `--backup-provider {provider}`"
            )));
        }
        // Otherwise the client insists on root certificates, which a minimal image lacks.
        let plain_http =
            self.s3_endpoint.as_ref().filter(|url| url.starts_with("http://")).map(|_| "true".to_owned());
        let options = [
            ("region", self.s3_region),
            ("endpoint", self.s3_endpoint),
            ("disable_system_certificates", plain_http),
        ];
        let options: Vec<_> =
            options.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", value?))).collect();
        if let Some(odd) = options
            .iter()
            .chain([&bucket])
            .find(|text| text.is_empty() || text.contains(['?', '&', '#', ' ']))
        {
            return Err(Diagnostic::error(format!("`{odd}` cannot be part of the address of a bucket")));
        }
        let bucket = bucket.trim_start_matches(&format!("{scheme}://"));
        Ok(Some(format!("{scheme}://{bucket}?{}", options.join("&")).trim_end_matches('?').to_owned()))
    }
}

/// Remove the operator, the roles, and all workspaces and runs; state Secrets stay
#[derive(clap::Args)]
#[command(after_help = "Example:\n  terrace remote uninstall")]
pub(super) struct Uninstall {
    /// Even if workspaces still track resources
    #[arg(long)]
    force: bool,
}

pub(super) fn install(args: Install, target: &Target, cx: &Context) -> Outcome {
    let installation = Installation {
        namespace: target.namespace.clone().unwrap_or_else(|| NAMESPACE.into()),
        image: args.image,
        account_annotations: Pairs::flatten(&args.sa_annotations).collect(),
        backups: args.backups.location()?,
        keep_runs: args.keep_runs,
        crds_only: args.crds_only,
    };
    if args.dry_run {
        cx.print(installation.to_yaml()?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let cluster = target.connect()?;
    installation.apply(&cluster, |object| cx.say(format!("Applied {object}")))?;
    if args.wait {
        installation.wait(&cluster, args.timeout)?;
        cx.say("terrace is installed");
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) fn uninstall(args: Uninstall, target: &Target, cx: &Context) -> Outcome {
    let namespace = target.namespace.as_deref().unwrap_or(NAMESPACE);
    install::uninstall(&target.connect()?, namespace, args.force, |object| {
        cx.say(format!("Deleted {object}"))
    })?;
    Ok(ExitCode::SUCCESS)
}
