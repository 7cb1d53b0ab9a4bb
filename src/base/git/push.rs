//! Reads from GitHub Actions or GitLab CI which push has started the pipeline.

/// A push, as the CI system describes it.
pub(super) struct Push {
    /// The commit that the branch had before. It is all zeros for a new branch.
    pub before: String,
    /// The commit that was pushed.
    pub after: Option<String>,
    pub branch: Option<String>,
}

impl Push {
    /// The push that has started this pipeline, or `None` outside CI and in a pipeline that something else has started.
    pub fn from_environment() -> Option<Self> {
        Self::of_github().or_else(Self::of_gitlab)
    }

    /// The push that started this GitHub Actions job, if one did.
    fn of_github() -> Option<Self> {
        if variable("GITHUB_EVENT_NAME")? != "push" {
            return None;
        }
        let event = std::fs::read(std::env::var_os("GITHUB_EVENT_PATH")?).ok()?;
        let event: serde_json::Value = serde_json::from_slice(&event).ok()?;
        let field = |name: &str| event[name].as_str().map(str::to_owned);
        // The name of a tag keeps its prefix, and so is that of no branch.
        let reference = field("ref").or_else(|| variable("GITHUB_REF"));
        Some(Self {
            before: field("before")?,
            after: field("after").or_else(|| variable("GITHUB_SHA")),
            branch: reference.map(|name| name.strip_prefix("refs/heads/").unwrap_or(&name).to_owned()),
        })
    }

    /// The push that GitLab CI's variables describe, if they do.
    fn of_gitlab() -> Option<Self> {
        let before = variable("CI_COMMIT_BEFORE_SHA")?;
        // GitLab gives zeros in scheduled, manual and merge request pipelines too.
        let is_push = variable("CI_PIPELINE_SOURCE").is_some_and(|source| source == "push");
        if is_zero(&before) && !is_push {
            return None;
        }
        let branch = variable("CI_COMMIT_BRANCH").or_else(|| variable("CI_COMMIT_REF_NAME"));
        Some(Self { before, after: variable("CI_COMMIT_SHA"), branch })
    }
}

/// Whether `revision` is the hash of zeros that stands for no commit.
pub(super) fn is_zero(revision: &str) -> bool {
    revision.len() >= 7 && revision.bytes().all(|digit| digit == b'0')
}

/// The value of an environment variable, unless it is empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
