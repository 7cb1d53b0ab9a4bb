//! The `terramate` variable.

use crate::base::path::ProjectPath;
use crate::codegen::project::{Project, Stack};
use crate::language::value::Value;

/// The parts that all stacks share.
pub(super) struct Metadata([(&'static str, Value); 3]);

impl Metadata {
    pub fn new(project: &Project) -> Self {
        Self(project.metadata())
    }

    pub fn of_project(&self) -> Value {
        Value::object(self.0.clone())
    }

    pub fn of_stack(&self, stack: &Stack, parent: Option<&Stack>) -> Value {
        let dir = &stack.dir;
        let (name, description, absolute) =
            (Value::string(&stack.name), Value::string(&stack.description), Value::string(dir.as_str()));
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
