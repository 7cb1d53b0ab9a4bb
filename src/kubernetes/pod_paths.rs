//! Names the directories and files inside a run's pod, and maps local paths to them.

use std::path::{Path, PathBuf};

use crate::base::path::{ProjectPath, clean};

/// The pod's scratch volume.
pub(super) const SCRATCH: &str = "/terrace";
/// Where the upload is unpacked. The same in every pod, since a saved plan holds absolute paths.
pub(super) const UPLOAD: &str = "/terrace/upload";
/// The project root.
pub(super) const PROJECT: &str = "/terrace/upload/project";
/// The directory that stands for the client's `/`, for files outside the project that an argument names.
const OUTSIDE: &str = "/terrace/upload/outside";
/// Where terrace is copied for an image that lacks it.
pub(super) const BIN: &str = "/terrace/bin";
pub(super) const HOME: &str = "/terrace/home";
/// The workspace's cache volume, if it has one.
pub(super) const CACHE: &str = "/cache";

/// Where Terraform leaves a state that its backend refused.
pub(super) const ERRORED_STATE: &str = "errored.tfstate";

/// The path in the pod of a path in the project.
pub(super) fn in_project(path: &ProjectPath) -> PathBuf {
    path.to_host(Path::new(PROJECT))
}

/// The path in the pod of the absolute path `local`, for a project at `root`.
pub(super) fn to_pod(root: &Path, local: &Path) -> PathBuf {
    let local = clean(local);
    match local.strip_prefix(root) {
        Ok(inside) => Path::new(PROJECT).join(inside),
        Err(_) => Path::new(OUTSIDE).join(local.strip_prefix("/").unwrap_or(&local)),
    }
}

/// The inverse of [`to_pod`].
pub(super) fn to_local(root: &Path, pod: &Path) -> Option<PathBuf> {
    let pod = clean(pod);
    let inside = pod.strip_prefix(PROJECT).map(|inside| root.join(inside));
    inside.or_else(|_| pod.strip_prefix(OUTSIDE).map(|outside| Path::new("/").join(outside))).ok()
}
