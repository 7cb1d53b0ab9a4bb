//! Finds what a root module's code and files tell of the workspaces that it is run in.

use std::collections::BTreeSet;

use super::code::DefiningBlock;
use super::{LOCAL_STATE, Module, ModuleReader, WORKSPACE_STATES};
use crate::base::files::Files;
use crate::base::path::ProjectPath;
use crate::language::syntax::{Body, Expr, ExprKind, Step};

/// The signs that a root module is run in several workspaces.
#[derive(Default)]
pub(crate) struct WorkspaceUse {
    /// Whether the module's backend or code makes no sense without workspaces.
    pub is_needed: bool,
    /// Whether the backend has no default workspace.
    pub is_required: bool,
    /// Whether the backend can have workspaces.
    pub is_possible: bool,
    /// Whether the backend takes variables, which can keep the states apart instead.
    pub varies_by_variable: bool,
    /// The names of all workspaces, if local states or a map by workspace list them.
    pub all: BTreeSet<String>,
    /// The texts that the workspace's name, or a part of it, is compared with.
    pub some: BTreeSet<String>,
}

/// The workspaces that have left a trace in `root`, each with the path of its state.
pub(crate) fn local_states(files: &dyn Files, root: &ProjectPath) -> Vec<(String, ProjectPath)> {
    let own = root.child(LOCAL_STATE);
    let others = root.child(WORKSPACE_STATES);
    let default = files.kind(&own).is_ok().then(|| ("default".to_owned(), own));
    let named = files.list(&others).unwrap_or_default().into_iter();
    let named = named.map(|entry| (entry.name.to_string(), others.child(&entry.name).child(LOCAL_STATE)));
    default.into_iter().chain(named).collect()
}

impl ModuleReader<'_> {
    /// Looks for signs of workspaces in the backend, the code and the local states of the module in `root`.
    pub fn workspace_use(&self, root: &ProjectPath) -> WorkspaceUse {
        let module = self.module(root);
        let backend = module.last_backend();
        let mut found = WorkspaceUse::default();
        let has = |name: &str| {
            backend.iter().flat_map(|backend| backend.settings.keys()).any(|key| key.starts_with(name))
        };
        found.all.extend(local_states(self.files, root).into_iter().map(|(workspace, _)| workspace));
        if found.all.iter().eq(["default"]) {
            found.all.clear();
        }
        let mut is_named = false;
        let mut visit = |expr: &Expr| {
            is_named |= is_workspace(expr);
            match &expr.kind {
                ExprKind::Binary(_, sides) if sides.iter().any(mentions_workspace) => {
                    found.some.extend(sides.iter().filter_map(Expr::as_str).map(str::to_owned));
                }
                ExprKind::Traversal(..)
                    if let Some((root, [name, Step::Index(key), ..])) = expr.as_reference()
                        && is_workspace(key) =>
                {
                    found.all.extend(name.name().map(|name| module.keys_of(root, name)).unwrap_or_default());
                }
                _ => {}
            }
        };
        for block in &module.code().blocks {
            block.body.for_each_value(&mut |value| value.walk(&mut visit));
        }
        found.is_possible =
            !has("workspaces.name") && backend.as_ref().is_none_or(|backend| backend.kind != "http");
        found.is_needed = found.is_possible
            && (is_named
                || ["workspace_key_prefix", "workspaces.tags", "workspaces.prefix"].into_iter().any(has));
        found.is_required = has("workspaces.tags") || has("workspaces.prefix");
        found.varies_by_variable = backend
            .is_some_and(|backend| backend.settings.values().any(|setting| setting.as_text().is_none()));
        found
    }
}

impl Module {
    /// The keys of the object that is written out as `local.name`, or as the default of `var.name`.
    fn keys_of(&self, root: &str, name: &str) -> Vec<String> {
        let definitions = match root {
            "local" => self.code().definitions(DefiningBlock::Locals, name),
            "var" => self.code().definitions(DefiningBlock::Variable(name.into()), "default"),
            _ => &[],
        };
        let [Expr { kind: ExprKind::Object(items), .. }] = definitions else { return Vec::new() };
        items.iter().filter_map(|(key, _)| Some(key.keyword().or(key.as_str())?.to_owned())).collect()
    }

    /// The plain texts of all arguments that seem to name a workspace.
    pub fn workspace_texts(&self) -> Vec<String> {
        let mut texts = Vec::new();
        let mut bodies: Vec<&Body> = self.code().blocks.iter().map(|block| &block.body).collect();
        while let Some(body) = bodies.pop() {
            let named = body
                .attributes
                .iter()
                .filter(|attribute| matches!(&*attribute.name, "workspace" | "workspace_name"));
            texts.extend(named.filter_map(|it| it.value.as_str()).map(str::to_owned));
            bodies.extend(body.blocks.iter().map(|block| &block.body));
        }
        texts
    }
}

/// Whether `expr` is `terraform.workspace`.
fn is_workspace(expr: &Expr) -> bool {
    let Some((root, [step])) = expr.as_reference() else { return false };
    &**root == "terraform" && step.name().is_some_and(|name| &**name == "workspace")
}

fn mentions_workspace(expr: &Expr) -> bool {
    let mut found = false;
    expr.walk(&mut |part| found |= is_workspace(part));
    found
}
