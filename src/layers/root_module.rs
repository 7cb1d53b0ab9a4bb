//! Writes the files of a layer and of its bases to the disk as one root module.
//!
//! The directories of all layers are overlaid, so every relative path means what it meant in the checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::config_file::Block;
use super::definition::Definition;
use super::module_files::{ModuleFiles, padding_dirs};
use super::name::DEFAULT_ID;
use super::record::InstanceRecord;
use super::session::STATE_FILE;
use super::variables::NAMES_VARIABLE;
use super::{Action, InstanceName};
use crate::base::diagnostic::{Diagnostic, Diagnostics, Result};

/// The prefix of the files that terrace adds. Terraform applies override files in the order of their names, and these
/// must come last.
pub(super) const GENERATED: &str = "zz_terrace";

/// One layer to write into the root module.
pub(super) struct LayerToWrite<'a> {
    pub definition: &'a Definition,
    /// The id of the layer's instance.
    pub id: &'a str,
    pub tagged: bool,
    /// The blocks that its state has objects of.
    pub held: BTreeSet<String>,
}

impl<'a> LayerToWrite<'a> {
    pub fn of(record: &'a InstanceRecord) -> Self {
        Self {
            definition: &record.definition,
            id: &record.name.id,
            tagged: record.tags,
            held: record.state.managed_blocks(),
        }
    }

    /// A layer that has no instance, for validation.
    pub fn unspawned(definition: &'a Definition) -> Self {
        Self { definition, id: DEFAULT_ID, tagged: false, held: BTreeSet::new() }
    }
}

/// The root module of one operation, written into the session's directory.
pub(super) struct RootModule {
    /// The directory that holds `root` and whatever is read from above it.
    pub tree: PathBuf,
    /// The directory that Terraform runs in.
    pub root: PathBuf,
    /// The layers, lowest first.
    pub members: Vec<WrittenLayer>,
    /// Whether `root` has variable files that Terraform loads by itself.
    pub has_variable_files: bool,
    /// What the user calls each file, by its path from `root`.
    origins: BTreeMap<String, String>,
    /// The Terraform files of the top layer that have another name here.
    renamed: Vec<String>,
}

/// One layer as it has been written into the root module.
pub(super) struct WrittenLayer {
    pub name: InstanceName,
    pub tagged: bool,
    /// The layer's blocks, without those that an earlier layer has brought already.
    pub blocks: Vec<Block>,
}

impl RootModule {
    /// Writes `parts`, lowest first, in place of any earlier root module of the session in `session_dir`.
    pub fn write(session_dir: &Path, parts: &[LayerToWrite], action: Action) -> Result<Self, Diagnostics> {
        let mut module_files = ModuleFiles::for_parts(parts, action)?;
        let members = parts.iter().map(|part| module_files.add(part)).collect::<Result<Vec<_>, _>>()?;

        let tree = session_dir.join("tree");
        if tree.exists() {
            fs::remove_dir_all(&tree).map_err(|cause| Diagnostic::io("remove", tree.display(), &cause))?;
        }
        let reach = parts.iter().map(|part| part.definition.reach()).max().unwrap_or(0);
        let has_variable_files = module_files.has_variable_files();
        let origins = module_files.origins();
        let renamed = module_files.renamed(parts);
        let root_module = Self {
            root: tree.join(padding_dirs(reach)),
            tree,
            members,
            has_variable_files,
            origins,
            renamed,
        };

        let mut settings = json!({ "terraform": { "backend": { "local": { "path": "../".repeat(reach + 1) + STATE_FILE } } } });
        if !root_module.blocks().any(|block| block.name_if("variable") == Some(NAMES_VARIABLE)) {
            settings["variable"] = json!({ NAMES_VARIABLE: { "type": "map(string)" } });
        }
        write_json(&root_module.root.join(format!("{GENERATED}.tf.json")), &settings)?;
        module_files.write(&root_module.root)?;
        Ok(root_module)
    }

    /// The blocks of all layers, lowest layer first.
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.members.iter().flat_map(|member| &member.blocks)
    }

    /// Rewrites Terraform's message, the one note of `error`, to name the user's files in place of their copies.
    pub fn with_origins(&self, error: Diagnostic) -> Diagnostic {
        let [details] = &*error.notes else { return error };
        let named = self.origins.keys().filter(|path| details.contains(*path));
        let named: Vec<_> = named.map(|path| regex::escape(path)).collect();
        // As in `on main.tf line 3` and `at main.tf:3,1-9`, either of which may be wrapped.
        let Ok(position) = regex::Regex::new(&format!(r"(\s)({})(\s+line\s|:\d)", named.join("|"))) else {
            return error;
        };
        let details = position.replace_all(details, |found: &regex::Captures| {
            let origin = self.origins.get(&found[2]).map_or(&found[2], String::as_str);
            format!("{}{origin}{}", &found[1], &found[3])
        });
        Diagnostic::error(&error.message).note(details)
    }

    /// A line for each file of the top layer that Terraform knows by another name.
    pub fn renamed_files(&self) -> Vec<String> {
        self.renamed.iter().map(|name| format!("{name} is a copy of {}", self.origins[name])).collect()
    }
}

/// Writes a file, and creates its directory if need be.
pub(super) fn write_file(path: &Path, content: &[u8]) -> Result<()> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, content));
    written.map_err(|cause| Diagnostic::io("write", path.display(), &cause))
}

/// Writes JSON with one value to a line, since Terraform quotes the line that it objects to.
pub(super) fn write_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    write_file(path, &serde_json::to_vec_pretty(value).expect("maps with string keys always serialize"))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::super::module_files::PROVIDER_FILES;
    use super::super::name::list;
    use super::*;
    use crate::analysis::terraform::LOCK_FILE;

    /// Lays out two layers, and returns the directory that keeps the files along with the root module.
    fn lay_out(
        base: &[(&str, &str)],
        top: &[(&str, &str)],
        action: Action,
    ) -> Result<(tempfile::TempDir, PathBuf), Diagnostics> {
        let session = tempfile::tempdir().unwrap();
        let layers = [Definition::of("eks", &[], base), Definition::of("pods", &["eks"], top)];
        let root =
            RootModule::write(session.path(), &layers.each_ref().map(LayerToWrite::unspawned), action)?.root;
        Ok((session, root))
    }

    #[test]
    fn files_of_one_name_coexist_and_copies_of_settings_count_once() {
        let versions = ("versions.tf", "terraform {}");
        let base = [("main.tf", "resource t a {}"), ("terraform.tfvars", "a = 1"), versions];
        let top = [("main.tf", "resource t b {}"), ("terraform.tfvars", "b = 1"), versions];
        let (_session, root) = lay_out(&base, &top, Action::Spawn).unwrap();
        let names =
            fs::read_dir(root).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        assert_eq!(
            list(names.collect::<BTreeSet<_>>()),
            "main.tf, pods_main.tf, pods_terraform.auto.tfvars, terraform.tfvars, versions.tf, zz_terrace.tf.json"
        );
    }

    #[test]
    fn a_tofu_file_hides_only_its_own_layers_twin() {
        let base = [("a.tofu", "resource t a {}"), ("b.tf", "resource t b {}"), ("c.tf", "resource t c {}")];
        let own = ["a.tf", "b.tofu", "c.tf", "c.tofu", "d.tf", "d.tofu"].map(|name| (name, ""));
        let (_session, root) = lay_out(&base, &own, Action::Spawn).unwrap();
        for name in ["pods_a.tf", "pods_b.tofu", "pods_c.tf", "pods_c.tofu", "d.tf", "d.tofu"] {
            assert!(root.join(name).exists(), "{name}");
        }
    }

    #[test]
    fn different_data_at_one_path_stops_everything_but_a_kill() {
        let base = [("../shared.txt", "old")];
        let top = [("../shared.txt", "new")];
        let errors = lay_out(&base, &top, Action::Refresh).unwrap_err();
        assert_eq!(errors[0].message, "`eks` and `pods` have different versions of shared.txt");
        let (_session, root) = lay_out(&base, &top, Action::Kill).unwrap();
        assert_eq!(fs::read_to_string(root.join("../shared.txt")).unwrap(), "old");
    }

    #[test]
    fn required_providers_are_merged_and_every_line_stays_where_it_was() {
        let base = "terraform {\r\n required_providers {\r\n aws = { source = \"hashicorp/aws\", version = \">= 5\" }\r\n }\r\n}\r\n";
        let top = r#"{"terraform": {"required_providers": {
            "aws": {"source": "registry.terraform.io/HashiCorp/aws", "version": "< 7"}, "helm": "2.0"}}}"#;
        let merged = |action| {
            let (_session, root) = lay_out(&[("v.tf", base)], &[("v.tf.json", top)], action).unwrap();
            let read = |name| fs::read_to_string(root.join(name)).unwrap();
            assert_eq!(read("v.tf"), "terraform {\r\n \n\n\r\n}\r\n");
            assert_eq!(read("v.tf.json"), "{\"terraform\": {\"required_providers\": []\n}}");
            serde_json::from_str::<Value>(&read(PROVIDER_FILES[0])).unwrap()["terraform"]["required_providers"].take()
        };
        assert_eq!(
            merged(Action::Spawn),
            json!({ "aws": { "source": "hashicorp/aws", "version": ">= 5, < 7" }, "helm": { "version": "2.0" } })
        );
        assert_eq!(merged(Action::Kill)["aws"]["version"], ">= 5");

        let other = top.replace("HashiCorp", "acme");
        let errors = lay_out(&[("v.tf", base)], &[("v.tf.json", &other)], Action::Spawn).unwrap_err();
        assert_eq!(errors[0].message, "`aws` is acme/aws here, but hashicorp/aws in another layer");
        assert_eq!(errors[0].span.as_ref().unwrap().source().name, "pods/v.tf.json");
    }

    #[test]
    fn each_program_gets_the_requirements_of_the_files_that_it_reads() {
        let requiring = |name: &str| format!("terraform {{\n required_providers {{ {name} = \"1\" }}\n}}");
        let [a, b, c] = ["a", "b", "c"].map(requiring);
        let (_session, root) =
            lay_out(&[("a.tf", &a)], &[("v.tf", &b), ("v.tofu", &c)], Action::Spawn).unwrap();
        let names = PROVIDER_FILES.map(|name| {
            let file: Value = serde_json::from_slice(&fs::read(root.join(name)).unwrap()).unwrap();
            list(file["terraform"]["required_providers"].as_object().unwrap().keys())
        });
        assert_eq!(names, ["a, b", "a, c"]);
    }

    #[test]
    fn copies_count_once_and_a_kill_gives_way_to_the_base_in_everything() {
        let base =
            "provider p {}\nvariable a {}\nvariable b {}\nlocals { x = 1 }\nresource t r {}\nmodule m {}\n";
        let top = base.replace("b {}", "b { default = 1 }") + "provider p { alias = \"w\" }";
        let written = |action| {
            let (_session, root) = lay_out(&[("base.tf", base)], &[("top.tf", &top)], action).unwrap();
            fs::read_to_string(root.join("top.tf")).unwrap()
        };
        assert_eq!(written(Action::Spawn), top.replace("provider p {}\nvariable a {}", "\n"));
        assert_eq!(
            written(Action::Kill),
            "\n\n\nlocals { x__left_in_pods = 1 }\nresource t \"r__left_in_pods\" {}\n\
             module \"m__left_in_pods\" {}\nprovider p { alias = \"w\" }"
        );
    }

    #[test]
    fn the_bases_provider_versions_win() {
        let base = [(LOCK_FILE, "provider \"a\" { version = \"1\" }")];
        let top = [(LOCK_FILE, "provider \"a\" { version = \"2\" }\nprovider \"b\" { version = \"3\" }")];
        let (_session, root) = lay_out(&base, &top, Action::Spawn).unwrap();
        assert_eq!(
            fs::read_to_string(root.join(LOCK_FILE)).unwrap(),
            "provider \"a\" { version = \"1\" }\nprovider \"b\" { version = \"3\" }\n"
        );
    }
}
