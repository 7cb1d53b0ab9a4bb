//! Finds out who is applying, and in which CI job, for the record.

use std::path::Path;

use crate::base::git::Repository;

/// The person and the CI job behind an apply, as far as they can be told.
pub(super) struct Actor {
    pub name: Option<String>,
    /// The address of the job's page.
    pub job: Option<String>,
}

/// The variables in which CI systems name the person behind a job.
const CI_ACTORS: &[&str] = &[
    "GITHUB_TRIGGERING_ACTOR",
    "GITHUB_ACTOR",
    "GITLAB_USER_LOGIN",
    "BUILDKITE_BUILD_CREATOR",
    "CIRCLE_USERNAME",
    "BUILD_REQUESTEDFOR",
];
/// The variables in which CI systems give the address of the job's page.
const CI_JOBS: &[&str] = &["CI_JOB_URL", "BUILDKITE_BUILD_URL", "CIRCLE_BUILD_URL", "BUILD_URL"];

/// The value of an environment variable, unless it is empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The value of the first of these environment variables that is set.
fn first_of(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| variable(name))
}

impl Actor {
    /// Takes the name from the CI system, else from git's configuration at `root`, else from the login.
    pub fn find(root: &Path) -> Self {
        let from_git = || Repository::open(root).user_name();
        let github_job = || {
            let server = variable("GITHUB_SERVER_URL")?;
            let repository = variable("GITHUB_REPOSITORY")?;
            let run = variable("GITHUB_RUN_ID")?;
            Some(format!("{server}/{repository}/actions/runs/{run}"))
        };
        Self {
            name: first_of(CI_ACTORS)
                .or_else(from_git)
                .or_else(|| first_of(&["USER", "LOGNAME", "USERNAME"])),
            job: github_job().or_else(|| first_of(CI_JOBS)),
        }
    }
}
