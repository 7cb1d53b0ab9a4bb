//! Caches the files that units share, so that each is read, parsed or looked for once.

use std::sync::Arc;

use crate::analysis::terraform::{UNIT_FILES, json_attributes, json_members};
use crate::base::diagnostic::{Diagnostic, Result, Source};
use crate::base::files::{Files, Memo};
use crate::base::path::ProjectPath;
use crate::language::config_merge;
use crate::language::eval::World;
use crate::language::syntax::{self, Attribute, Block, Body, Expr, Label, Name};
use crate::language::value::Value;

/// The files of a project, with the caches that the evaluations of all units share.
pub(super) struct SharedFiles<'f> {
    pub files: &'f dyn Files,
    bodies: Memo<ProjectPath, Result<Arc<Body>>>,
    templates: Memo<ProjectPath, Result<Arc<Expr>>>,
    nearest: Memo<(ProjectPath, Name), Option<ProjectPath>>,
    /// The results of the functions that read or decode a file, by the function's name and its one argument.
    pub results: Memo<(&'static str, Name), Result<Value, String>>,
    /// The units of each stack file that a dependency names.
    pub generated: Memo<ProjectPath, Arc<[ProjectPath]>>,
    yaml: config_merge::Cache,
}

impl<'f> SharedFiles<'f> {
    pub fn new(files: &'f dyn Files) -> Self {
        Self {
            files,
            bodies: Memo::default(),
            templates: Memo::default(),
            nearest: Memo::default(),
            results: Memo::default(),
            generated: Memo::default(),
            yaml: config_merge::Cache::new(files.root().to_owned()),
        }
    }

    pub fn exists(&self, path: &ProjectPath) -> bool {
        self.files.kind(path).is_ok()
    }

    /// The `terragrunt.hcl` in `dir`, or else its `terragrunt.hcl.json`.
    pub fn unit_file(&self, dir: &ProjectPath) -> Option<ProjectPath> {
        UNIT_FILES.iter().map(|name| dir.child(name)).find(|file| self.exists(file))
    }

    /// The parsed file at `path`. That of a generated unit is parsed as its original, which is also the one to name in
    /// a message.
    pub fn body(&self, path: &ProjectPath) -> Result<Arc<Body>> {
        let origin = self.files.origin(path);
        let path = origin.as_ref().unwrap_or(path);
        self.bodies.get(path.clone(), || {
            let source = self.source(path)?;
            let is_json = path.name().ends_with(".json");
            Ok(Arc::new(if is_json {
                json_body(json_attributes(&source)?)
            } else {
                syntax::parse_body(&source)?
            }))
        })
    }

    /// The file at `path`, parsed as a template for `templatefile`.
    pub fn template(&self, path: &ProjectPath) -> Result<Arc<Expr>> {
        self.templates.get(path.clone(), || Ok(Arc::new(syntax::parse_template(&self.source(path)?)?)))
    }

    fn source(&self, path: &ProjectPath) -> Result<Arc<Source>> {
        // Unlike `read`, this refuses a pipe, which would never end.
        let bytes = self.files.read_host(&path.to_host(self.files.root()), syntax::MAX_FILE_BYTES);
        let unreadable = |cause| Diagnostic::io("read", path.relative(), &cause);
        syntax::decode(path, bytes.map_err(unreadable)?)
    }

    /// The nearest of `dir` and the directories above it from which `name` leads to something.
    pub fn nearest_with(&self, dir: &ProjectPath, name: &Name) -> Option<ProjectPath> {
        self.nearest.get((dir.clone(), name.clone()), || {
            // A commit does not list the repository that holds it.
            let is_there = |path: ProjectPath| path.as_str() == "/.git" || self.exists(&path);
            if dir.resolve(name).is_some_and(is_there) {
                return Some(dir.clone());
            }
            self.nearest_with(&dir.parent()?, name)
        })
    }

    /// The absolute path that Terragrunt's functions give for `path`.
    pub fn host_text(&self, path: &ProjectPath) -> Value {
        Value::string(path.to_host(self.files.root()).to_string_lossy())
    }
}

impl World for SharedFiles<'_> {
    fn files(&self) -> &dyn Files {
        self.files
    }

    fn experiment_enabled(&self, _name: &str) -> bool {
        false
    }

    fn merge_cache(&self) -> (&config_merge::Cache, &dyn Files) {
        (&self.yaml, self.files)
    }
}

/// The members of a `terragrunt.hcl.json` as a body. Only the schema tells blocks from attributes, and labels from
/// contents.
fn json_body(members: Vec<Attribute>) -> Body {
    let mut body = Body::default();
    for member in members {
        let block = |label: Option<&Attribute>, body| Block {
            kind: member.name.clone(),
            kind_span: member.name_span.clone(),
            labels: Vec::from_iter(
                label.map(|it| Label { text: it.name.clone(), span: it.name_span.clone() }),
            ),
            body,
            span: member.value.span.clone(),
        };
        let inner = json_members(&member.value);
        let plain = |attributes| Body { attributes, blocks: Vec::new() };
        let is_bare_include = &*member.name == "include" && inner.iter().any(|it| &*it.name == "path");
        match &*member.name {
            _ if inner.is_empty() => body.attributes.push(member),
            "terraform" => body.blocks.push(block(None, json_body(inner))),
            "include" | "dependency" | "feature" | "extra_arguments" | "before_hook" | "after_hook"
                if !is_bare_include =>
            {
                body.blocks.extend(inner.iter().map(|it| block(Some(it), plain(json_members(&it.value)))))
            }
            "include" | "locals" | "dependencies" | "exclude" => body.blocks.push(block(None, plain(inner))),
            _ => body.attributes.push(member),
        }
    }
    body
}
