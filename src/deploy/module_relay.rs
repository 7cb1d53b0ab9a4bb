//! Sends the commands of one root module through the provider relay, in the builds that have one.
//!
//! Layers and pods use this. Stacks on this machine have more to share, and use `operation::relaying`.

#[cfg(all(feature = "provider", unix))]
pub(crate) use self::with_relay::{ModuleRelay, SharedRelay};
#[cfg(not(all(feature = "provider", unix)))]
pub(crate) use self::without_relay::{ModuleRelay, SharedRelay};

#[cfg(all(feature = "provider", unix))]
mod with_relay {
    use std::collections::BTreeMap;
    use std::process::Command;
    use std::sync::Arc;

    use crate::base::process::Output;
    use crate::deploy::client::{Call, Failure, Launcher};
    use crate::deploy::relay::{Cache, Context, Relay, StackRelay};

    /// The relay of one `terrace layer` command, or of one pod. By default it is switched off.
    #[derive(Default)]
    pub(crate) struct SharedRelay(Option<Arc<Relay>>);

    /// The relay as one root module uses it, or `None` if it is switched off.
    pub(crate) struct ModuleRelay(Option<StackRelay>);

    impl SharedRelay {
        /// A relay without the cache on the disk, since what it plans is applied.
        pub fn switched_on() -> Self {
            Self(Some(Arc::new(Relay::new(Cache::none()))))
        }

        /// A handle on this relay for one root module.
        pub fn for_module(&self) -> ModuleRelay {
            ModuleRelay(self.0.clone().map(StackRelay::new))
        }
    }

    impl ModuleRelay {
        /// Tells the relay which state will be planned, so that it serves the schemas of its resources.
        pub fn note_state(&self, state: &[u8]) {
            if let Some(relay) = &self.0 {
                relay.note_state(state);
            }
        }

        /// Why a command had to be run again without the relay, if one had.
        #[cfg(feature = "kubernetes")]
        pub fn fallback_reason(&self) -> Option<String> {
            self.0.as_ref()?.fallback_reason()
        }

        /// Runs `call` through the relay, or with `direct` alone if the relay is switched off. `command` is the process
        /// that `direct` would start, and tells the relay its directory and its environment.
        pub fn launch(
            &self,
            direct: &dyn Launcher,
            command: &Command,
            call: &Call,
            output: Output,
        ) -> Result<i32, Failure> {
            match &self.0 {
                Some(relay) => relay.launch(direct, &|| context_of(command), call, output),
                None => direct.launch(call, output),
            }
        }
    }

    /// The directory and the whole environment that `command` would have.
    fn context_of(command: &Command) -> Context {
        let mut environment: BTreeMap<_, _> = std::env::vars_os().collect();
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => environment.insert(name.to_owned(), value.to_owned()),
                None => environment.remove(name),
            };
        }
        Context::new(command.get_current_dir().unwrap_or(".".as_ref()), environment)
    }
}

#[cfg(not(all(feature = "provider", unix)))]
mod without_relay {
    use std::process::Command;

    use crate::base::process::Output;
    use crate::deploy::client::{Call, Failure, Launcher};

    /// The stand-in for a build without a relay, in which Terraform starts its providers itself.
    #[derive(Default)]
    pub(crate) struct SharedRelay {}

    pub(crate) struct ModuleRelay;

    impl SharedRelay {
        pub fn switched_on() -> Self {
            Self {}
        }

        pub fn for_module(&self) -> ModuleRelay {
            ModuleRelay
        }
    }

    impl ModuleRelay {
        pub fn note_state(&self, _: &[u8]) {}

        #[cfg(all(feature = "kubernetes", unix))]
        pub fn fallback_reason(&self) -> Option<String> {
            None
        }

        pub fn launch(
            &self,
            direct: &dyn Launcher,
            _: &Command,
            call: &Call,
            output: Output,
        ) -> Result<i32, Failure> {
            direct.launch(call, output)
        }
    }
}
