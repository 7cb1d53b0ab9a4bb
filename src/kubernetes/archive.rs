//! Packs and unpacks an upload: a gzipped tar of a manifest, plain files and links.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use flate2::Compression;
use flate2::read::{GzDecoder, MultiGzDecoder};
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use tar::EntryType;

use super::hidden::HiddenValues;
use super::protocol::WindowSize;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::files::check_format;

/// The format that is written. Format 1, which has no hidden values, is still read.
const VERSION: u32 = 2;
const MANIFEST: &str = "manifest.json";

/// The part of a run that other users must not read, and so is not in its spec.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct UploadManifest {
    /// Whether the root module declares a backend, so that the runner adds none.
    pub own_backend: bool,
    /// The flags for the `init` that the runner performs by itself.
    pub init_args: Vec<String>,
    pub environment: BTreeMap<String, String>,
    /// Files to send back if the command changes them, by their paths in the pod.
    pub returns: Vec<PathBuf>,
    pub window: Option<WindowSize>,
    /// Directories that have to exist even with no file in them, by their paths in the pod.
    pub directories: Vec<PathBuf>,
    /// The values that the command line of the run leaves out.
    pub hidden_values: HiddenValues,
    /// Whether a plan goes through the provider relay, which holds its output back until it has ended.
    pub uses_relay: bool,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

/// The content of one name in the archive.
#[derive(Debug, PartialEq)]
pub(super) enum ArchiveEntry {
    /// A file with the content of this local file.
    File(PathBuf),
    /// A file with this content, which no local file has.
    Text(String),
    /// A symbolic link with this relative target.
    Link(PathBuf),
}

/// Packs the manifest and `entries`, which are keyed by their relative paths in the archive.
pub(super) fn pack<'a>(
    manifest: &UploadManifest,
    entries: impl IntoIterator<Item = (PathBuf, &'a ArchiveEntry)>,
) -> Result<Vec<u8>> {
    let failed = |cause| Diagnostic::io("pack", "the upload", &cause);
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));

    let json = serde_json::to_vec(&Versioned { version: VERSION, content: manifest });
    let json = json.map_err(|cause| failed(cause.into()))?;
    tar.append_data(&mut header(EntryType::Regular, json.len(), 0o644), MANIFEST, &json[..])
        .map_err(failed)?;
    for (name, entry) in entries {
        match entry {
            ArchiveEntry::File(source) => append_file(&mut tar, &name, source)
                .map_err(|cause| Diagnostic::io("read", source.display(), &cause))?,
            ArchiveEntry::Text(text) => {
                let mut header = header(EntryType::Regular, text.len(), 0o600);
                tar.append_data(&mut header, name, text.as_bytes()).map_err(failed)?;
            }
            ArchiveEntry::Link(target) => {
                tar.append_link(&mut header(EntryType::Symlink, 0, 0o777), name, target).map_err(failed)?;
            }
        }
    }
    tar.into_inner().and_then(GzEncoder::finish).map_err(failed)
}

fn append_file(tar: &mut tar::Builder<impl Write>, name: &Path, source: &Path) -> io::Result<()> {
    let content = fs::read(source)?;
    let mode = fs::metadata(source)?.permissions().mode() & 0o777;
    tar.append_data(&mut header(EntryType::Regular, content.len(), mode), name, &content[..])
}

fn header(kind: EntryType, size: usize, mode: u32) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size as u64);
    header.set_mode(mode);
    header
}

/// Unpacks into `dir`, which must be new. Nothing is written, and no link leads, outside it.
pub(super) fn unpack(archive: &[u8], dir: &Path) -> Result<UploadManifest> {
    let manifest = extract(archive, dir).and_then(|()| fs::read(dir.join(MANIFEST)));
    let manifest = manifest.and_then(|json| Ok(serde_json::from_slice::<Versioned<UploadManifest>>(&json)?));
    let Versioned { version, content } =
        manifest.map_err(|cause| Diagnostic::io("unpack", "the upload", &cause))?;
    check_format(version, VERSION).map_err(|_| {
        Diagnostic::error("the upload comes from a later version of terrace")
            .hint("upgrade the cluster with `terrace remote install`")
    })?;
    Ok(content)
}

/// Writes the files and links of `archive` below `dir`, and refuses any that would lead outside it.
fn extract(archive: &[u8], dir: &Path) -> io::Result<()> {
    let refuse = |name: &Path, why| Err(io::Error::other(format!("`{}` {why}", name.display())));
    // Links come last, so that no file is written through one.
    let mut links = Vec::new();
    for entry in tar::Archive::new(GzDecoder::new(archive)).entries()? {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        if !is_plain(name.components()) || name.file_name().is_none() {
            return refuse(&name, "leaves the directory");
        }
        let path = dir.join(&name);
        fs::create_dir_all(path.parent().unwrap_or(dir))?;
        match (entry.header().entry_type(), entry.link_name()?) {
            (EntryType::Regular, _) => {
                let mode = entry.header().mode()? & 0o777 | 0o600;
                let mut file = fs::File::options().write(true).create_new(true).mode(mode).open(path)?;
                io::copy(&mut entry, &mut file)?;
            }
            (EntryType::Symlink, Some(target)) if stays_inside(&name, &target) => {
                links.push((target.into_owned(), path));
            }
            (EntryType::Symlink, _) => return refuse(&name, "links to outside the directory"),
            _ => return refuse(&name, "is neither a file nor a symbolic link"),
        }
    }
    // Every link's parent is a real directory by now, so a link cannot be placed below another.
    for (target, path) in links {
        symlink(target, path)?;
    }
    Ok(())
}

/// Whether a path consists of names alone, with no root and no `..`.
fn is_plain<'a>(mut components: impl Iterator<Item = Component<'a>>) -> bool {
    components.all(|component| matches!(component, Component::Normal(_)))
}

/// Whether the link at `link` leads to somewhere inside the archive. A `..` after a name could climb out through
/// another link, so they must all come first.
fn stays_inside(link: &Path, target: &Path) -> bool {
    let climbs = target.components().take_while(|component| *component == Component::ParentDir).count();
    let names = target.components().skip(climbs).filter(|component| *component != Component::CurDir);
    climbs < link.components().count() && is_plain(names)
}

pub(super) fn gzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes)?;
    encoder.finish()
}

/// Decompresses `bytes`. Fails beyond 1 GiB, since the input comes from pods and the operator serves every namespace.
pub(super) fn gunzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    // As in Go, bytes after the end are an error.
    let mut decoder = MultiGzDecoder::new(bytes).take(1 << 30);
    decoder.read_to_end(&mut plain)?;
    if decoder.limit() == 0 { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(plain) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_modes_and_links_come_back() {
        let scratch = tempfile::tempdir().unwrap();
        let script = scratch.path().join("script");
        let out = scratch.path().join("out");
        fs::write(&script, "echo").unwrap();
        fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
        let long = format!("a/{}", "n".repeat(200));
        let entries = [
            (PathBuf::from(&long), ArchiveEntry::File(script)),
            (PathBuf::from("b/link"), ArchiveEntry::Link(format!("../{long}").into())),
        ];
        let manifest =
            UploadManifest { init_args: vec!["-backend-config=x".into()], ..UploadManifest::default() };
        assert_eq!(
            unpack(
                &pack(&manifest, entries.iter().map(|(name, entry)| (name.clone(), entry))).unwrap(),
                &out
            )
            .unwrap(),
            manifest
        );
        assert_eq!(fs::read_to_string(out.join("b/link")).unwrap(), "echo");
        assert_ne!(fs::metadata(out.join(long)).unwrap().permissions().mode() & 0o100, 0);
    }

    /// Writes the headers directly, since the builder refuses such names.
    fn crafted(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
        let mut tar = tar::Builder::new(Vec::new());
        for &(kind, name, target) in entries {
            let mut header = header(kind, 0, 0o644);
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
            header.set_cksum();
            tar.append(&header, io::empty()).unwrap();
        }
        gzip(&tar.into_inner().unwrap()).unwrap()
    }

    #[test]
    fn nothing_escapes_the_directory() {
        use EntryType::{Link, Regular, Symlink};
        let scratch = tempfile::tempdir().unwrap();
        let absolute = scratch.path().join("escaped");
        let cases: [&[_]; 8] = [
            &[(Regular, "../escaped", "")],
            &[(Regular, absolute.to_str().unwrap(), "")],
            &[(Symlink, "up", "..")],
            &[(Symlink, "root", "/")],
            &[(Link, "hard", "../x")],
            &[(Symlink, "a/up", ".."), (Symlink, "out", "a/up/..")],
            &[(Symlink, "a/up", ".."), (Symlink, "a/up/out", "..")],
            &[(Symlink, "a/up", ".."), (Regular, "a/up/file", "")],
        ];
        for case in cases {
            let dir = scratch.path().join("dir");
            assert!(extract(&crafted(case), &dir).is_err(), "{case:?}");
            _ = fs::remove_dir_all(&dir);
            assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0, "{case:?}");
        }
    }
}
