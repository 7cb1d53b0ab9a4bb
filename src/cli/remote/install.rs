//! `terrace remote install` and `uninstall` put the operator in a cluster, and take it out.

use std::process::ExitCode;
use std::time::Duration;

use super::target::ClusterArgs;
use super::values::{self, Pairs};
use super::{Context, Outcome};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::process;
use crate::kubernetes::install::{self, BucketChange, Changes, Installation, Provider};

/// Install or upgrade the resources, the operator and the roles; settings that are not given stay
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  terrace remote install --image registry.example.com/terrace:1 --s3-bucket backups"
)]
pub(super) struct Install {
    /// The image that the Dockerfile builds, for the operator and by default for runs
    #[arg(long)]
    image: Option<String>,
    /// Print the manifests instead, without contacting a cluster
    #[arg(long)]
    dry_run: bool,
    /// Install only the custom resource definitions
    #[arg(long)]
    crds_only: bool,
    /// Annotations for the operator's service account, as for workload identity
    #[arg(long, value_name = "NAME=VALUE,...", value_parser = values::pairs)]
    sa_annotations: Vec<Pairs>,
    /// How long a finished run, its pod and its output are kept [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    keep_runs: Option<Duration>,
    /// Wait until the operator runs
    #[arg(long, default_value_t = true, num_args = 0..=1, require_equals = true, default_missing_value = "true", action = clap::ArgAction::Set)]
    wait: bool,
    /// How long to wait
    #[arg(long, default_value = "2m", value_name = "TIME", value_parser = values::duration)]
    timeout: Duration,
    #[command(flatten)]
    backups: BackupArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Backup options")]
struct BackupArgs {
    /// Where to back up state [default: that of the bucket given]
    #[arg(long, requires_ifs = [("s3", "s3_bucket"), ("gcs", "gcs_bucket")], value_parser = ["s3", "gcs"])]
    backup_provider: Option<String>,
    /// Back up state to this S3 bucket
    #[arg(long, value_name = "BUCKET[/PREFIX]", conflicts_with = "gcs_bucket")]
    s3_bucket: Option<String>,
    /// The region of the S3 bucket
    #[arg(long, value_name = "REGION", conflicts_with = "gcs_bucket")]
    s3_region: Option<String>,
    /// The URL of a server that speaks S3, such as MinIO
    #[arg(long, value_name = "URL", conflicts_with = "gcs_bucket")]
    s3_endpoint: Option<String>,
    /// Back up state to this Google Cloud Storage bucket
    #[arg(long, value_name = "BUCKET[/PREFIX]")]
    gcs_bucket: Option<String>,
    /// Stop backing up state
    #[arg(long, conflicts_with_all = ["backup_provider", "s3_bucket", "s3_region", "s3_endpoint", "gcs_bucket"])]
    no_backups: bool,
}

impl BackupArgs {
    /// What the flags change about the bucket for backups.
    fn change(self) -> Result<BucketChange> {
        let name = match (self.s3_bucket, self.gcs_bucket) {
            (Some(bucket), _) => Some((Provider::S3, bucket)),
            (_, Some(bucket)) => Some((Provider::Gcs, bucket)),
            (None, None) => None,
        };
        if let (Some((provider, _)), Some(given)) = (&name, &self.backup_provider) {
            let flag = if *provider == Provider::S3 { "s3" } else { "gcs" };
            if given != flag {
                return Err(Diagnostic::error(format!("`--{flag}-bucket` needs `--backup-provider {flag}`")));
            }
        }
        Ok(BucketChange {
            turns_off: self.no_backups,
            name,
            region: self.s3_region,
            endpoint: self.s3_endpoint,
        })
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

pub(super) fn install(args: Install, target: &ClusterArgs, cx: &Context) -> Outcome {
    let mut changes = Changes {
        namespace: target.namespace.clone(),
        image: args.image,
        account_annotations: Pairs::flatten(&args.sa_annotations).collect(),
        bucket: args.backups.change()?,
        keep_runs: args.keep_runs,
        crds_only: args.crds_only,
    };
    if args.dry_run {
        changes.name_an_image();
        cx.print_exact(changes.applied_to(None)?.to_yaml()?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let cluster = target.connect()?;
    let present = if args.crds_only { None } else { Installation::present(&cluster)? };
    let installation = changes.applied_to(present.as_ref())?;
    if installation.needs_check(present.as_ref()) && (args.wait || present.is_some()) {
        cx.say("Trying the image and the bucket in a pod");
        process::defer_stop()?;
        installation.check(&cluster, present.as_ref(), args.timeout)?;
    }
    installation.apply(&cluster, present.as_ref(), |object| cx.say(format!("Applied {object}")))?;
    if args.wait {
        installation.wait(&cluster, args.timeout)?;
        cx.say("terrace is installed");
    }
    if !args.crds_only {
        for line in installation.describe() {
            cx.say(format!("  {line}"));
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) fn uninstall(args: Uninstall, target: &ClusterArgs, cx: &Context) -> Outcome {
    let namespace = target.namespace.as_deref();
    install::uninstall(&target.connect()?, namespace, args.force, |object| {
        cx.say(format!("Deleted {object}"))
    })?;
    Ok(ExitCode::SUCCESS)
}
