//! Builds the value of the `terramate` variable.

use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, Stack};
use crate::language::value::Value;

/// The fields of `terramate` that all stacks share.
pub(super) struct SharedMetadata([(&'static str, Value); 3]);

impl SharedMetadata {
    pub fn new(project: &Project) -> Self {
        Self(project.metadata())
    }

    /// The value of `terramate` outside any stack.
    pub fn of_project(&self) -> Value {
        Value::object(self.0.clone())
    }

    /// The value of `terramate` in `stack`, whose nearest enclosing stack is `parent`.
    pub fn of_stack(&self, stack: &Stack, parent: Option<&Stack>) -> Value {
        let dir = &stack.dir;
        let name = Value::string(&stack.name);
        let description = Value::string(&stack.description);
        let absolute = Value::string(dir.as_str());
        let path = Value::object([
            ("absolute", absolute.clone()),
            ("basename", if dir.is_root() { "/" } else { dir.name() }.into()),
            ("relative", dir.relative().into()),
            ("to_root", ProjectPath::root().relative_to(dir).into()),
        ]);
        let id = stack.id().map(|id| ("id", id.into()));
        let parent = parent.map(|parent| {
            (
                "parent",
                Value::object([
                    ("id", parent.id().unwrap_or("").into()),
                    ("tags", Value::string_list(&parent.tags)),
                ]),
            )
        });
        let own = [
            ("description", description.clone()),
            ("name", name.clone()),
            ("path", path),
            ("tags", Value::string_list(&stack.tags)),
        ];
        let own = Value::object(own.into_iter().chain(id).chain(parent));
        let deprecated = [("description", description), ("name", name), ("path", absolute)];
        Value::object(deprecated.into_iter().chain([("stack", own)]).chain(self.0.clone()))
    }
}
