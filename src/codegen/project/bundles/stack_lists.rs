//! Groups the attributes of a bundle's stack that are lists of strings.

/// One `T` for each list in the `metadata` of a bundle's stack, such as its expression or its value.
pub(super) struct StackLists<T> {
    pub tags: T,
    pub after: T,
    pub before: T,
    pub wants: T,
    pub wanted_by: T,
    pub watch: T,
}

impl<T> StackLists<T> {
    /// Calls `make` with the name of each attribute.
    pub fn from_names(mut make: impl FnMut(&'static str) -> T) -> Self {
        Self {
            tags: make("tags"),
            after: make("after"),
            before: make("before"),
            wants: make("wants"),
            wanted_by: make("wanted_by"),
            watch: make("watch"),
        }
    }

    /// Calls `convert` with the name and content of each attribute, and stops at the first error.
    pub fn try_map<U, E>(
        &self,
        mut convert: impl FnMut(&'static str, &T) -> Result<U, E>,
    ) -> Result<StackLists<U>, E> {
        Ok(StackLists {
            tags: convert("tags", &self.tags)?,
            after: convert("after", &self.after)?,
            before: convert("before", &self.before)?,
            wants: convert("wants", &self.wants)?,
            wanted_by: convert("wanted_by", &self.wanted_by)?,
            watch: convert("watch", &self.watch)?,
        })
    }

    /// The name and content of each attribute.
    pub fn named(&self) -> [(&'static str, &T); 6] {
        [
            ("tags", &self.tags),
            ("after", &self.after),
            ("before", &self.before),
            ("wants", &self.wants),
            ("wanted_by", &self.wanted_by),
            ("watch", &self.watch),
        ]
    }
}
