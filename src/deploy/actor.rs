//! Who is applying, and in which CI job.

use std::path::Path;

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
const CI_JOBS: &[&str] = &["CI_JOB_URL", "BUILDKITE_BUILD_URL", "CIRCLE_BUILD_URL", "BUILD_URL"];

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn first_of(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| variable(name))
}

impl Actor {
    pub fn find(root: &Path) -> Self {
        let from_git = || crate::base::git::Repository::open(root).user_name();
        let github_job = || {
            let [server, repository, run] =
                ["GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID"].map(variable);
            Some(format!("{}/{}/actions/runs/{}", server?, repository?, run?))
        };
        Self {
            name: first_of(CI_ACTORS)
                .or_else(from_git)
                .or_else(|| first_of(&["USER", "LOGNAME", "USERNAME"])),
            job: github_job().or_else(|| first_of(CI_JOBS)),
        }
    }
}
