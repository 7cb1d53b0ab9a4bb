//! Sends the commands of each deployment through the provider relay, in the builds that have one.

#[cfg(all(feature = "provider", unix))]
pub(in crate::deploy) use self::with_relay::Relaying;
#[cfg(not(all(feature = "provider", unix)))]
pub(in crate::deploy) use self::without_relay::Relaying;
use crate::base::diagnostic::Diagnostic;
use crate::deploy::operation::session::Session;

/// Whether an operation may take checksums and schemas from the cache on the disk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::deploy) enum DiskCache {
    Trusted,
    /// For `apply`: what is applied rests only on what this run has read itself.
    Ignored,
}

impl Session<'_> {
    /// Says which stacks had to go on without the relay, and why.
    pub fn report_fallbacks(&self) {
        const MOST_SHOWN: usize = 10;
        let mut fallbacks = self.relaying.fallbacks();
        fallbacks.extend(self.remote_fallbacks.lock().iter().cloned());
        let stacks = match fallbacks.len() {
            0 => return,
            1 => "1 stack".to_owned(),
            count => format!("{count} stacks"),
        };
        let mut warning =
            Diagnostic::warning(format!("{stacks} went on without the relay, which only takes longer"));
        for fallback in fallbacks.iter().take(MOST_SHOWN) {
            warning = warning.note(fallback);
        }
        self.report(warning);
    }
}

#[cfg(all(feature = "provider", unix))]
mod with_relay {
    use std::ffi::OsString;
    use std::path::PathBuf;
    use std::sync::Arc;

    use super::DiskCache;
    use crate::base::files::Memo;
    use crate::base::process::Output;
    use crate::deploy::Options;
    use crate::deploy::client::{Call, Failure, Launcher};
    use crate::deploy::operation::providers::{AvailableProvider, Checksum};
    use crate::deploy::relay::{Cache, Context, Relay, StackRelay};
    use crate::deploy::run::ChangedFile;
    use crate::deploy::stack::runner::StackRunner;

    /// The relay of one `plan` or `apply`.
    pub(in crate::deploy) struct Relaying {
        relay: Arc<Relay>,
        is_on: bool,
        /// The name and the relay of each deployment, by the root of its checkout and its name. A removed stack has a
        /// checkout of its own.
        deployments: Memo<(PathBuf, String), (String, Arc<StackRelay>)>,
    }

    impl Relaying {
        pub fn new(options: &Options, disk_cache: DiskCache) -> Self {
            let is_on = options.uses_relay && !options.is_remote;
            let cache =
                if is_on && disk_cache == DiskCache::Trusted { Cache::of_user() } else { Cache::none() };
            Self { relay: Arc::new(Relay::new(cache)), is_on, deployments: Memo::default() }
        }

        pub fn is_on(&self) -> bool {
            self.is_on
        }

        /// A function that gives the checksum of a package. The provider store uses it, so that a package is hashed
        /// only once.
        pub fn checksum(&self) -> Checksum {
            let relay = self.relay.clone();
            Box::new(move |dir| relay.checksum(dir))
        }

        /// Tells the next `init` of a deployment which packages will be linked for it afterwards.
        pub fn assume_installed(&self, runner: &StackRunner, available: &[AvailableProvider]) {
            self.relay_of(runner).assume_installed(
                available.iter().map(|provider| (&provider.lock, provider.package.as_path())),
            );
        }

        /// Runs one command of a deployment, with `files` in place of the project's own.
        pub fn launch(
            &self,
            runner: &StackRunner,
            call: &Call,
            files: &[ChangedFile],
            output: Output,
        ) -> Result<i32, Failure> {
            if !self.is_on {
                return runner.launch_with(call, files, output);
            }
            let locate = || {
                let dir = runner.working_dir();
                let shell_dir = [(OsString::from("PWD"), dir.clone().into())];
                let added =
                    runner.environment_of(call).into_iter().map(|(name, value)| (name.into(), value.into()));
                Context::new(&dir, std::env::vars_os().chain(shell_dir).chain(added))
            };
            self.relay_of(runner).launch(&DirectLauncher { runner, files }, &locate, call, output)
        }

        /// Each deployment that went on without the relay, with the reason.
        pub fn fallbacks(&self) -> Vec<String> {
            let mut fallbacks = Vec::new();
            for (name, relay) in self.deployments.values() {
                fallbacks.extend(relay.fallback_reason().map(|reason| format!("{name}: {reason}")));
            }
            fallbacks.sort();
            fallbacks
        }

        /// The relay of the runner's deployment, which is made on first use.
        fn relay_of(&self, runner: &StackRunner) -> Arc<StackRelay> {
            let name = runner.deployment.to_string();
            let key = (runner.tree.project().root().to_owned(), name.clone());
            self.deployments.get(key, || (name, Arc::new(StackRelay::new(self.relay.clone())))).1
        }
    }

    /// Starts Terraform without going through the relay again. The relay calls it with its own address in the
    /// environment.
    struct DirectLauncher<'a> {
        runner: &'a StackRunner<'a>,
        files: &'a [ChangedFile],
    }

    impl Launcher for DirectLauncher<'_> {
        fn name(&self) -> String {
            self.runner.name()
        }

        fn launch(&self, call: &Call, output: Output) -> Result<i32, Failure> {
            self.runner.launch_with(call, self.files, output)
        }
    }
}

#[cfg(not(all(feature = "provider", unix)))]
mod without_relay {
    use super::DiskCache;
    use crate::base::process::Output;
    use crate::deploy::Options;
    use crate::deploy::client::{Call, Failure};
    use crate::deploy::operation::providers::{AvailableProvider, Checksum};
    use crate::deploy::run::ChangedFile;
    use crate::deploy::stack::runner::StackRunner;

    /// Terraform starts its providers itself, and each stack keeps its own copies.
    pub(in crate::deploy) struct Relaying;

    impl Relaying {
        pub fn new(options: &Options, _: DiskCache) -> Self {
            // The switch is accepted, and has nothing to turn off.
            _ = options.uses_relay;
            Self
        }

        pub fn is_on(&self) -> bool {
            false
        }

        pub fn checksum(&self) -> Checksum {
            Box::new(|_| None)
        }

        pub fn assume_installed(&self, _: &StackRunner, _: &[AvailableProvider]) {}

        pub fn launch(
            &self,
            runner: &StackRunner,
            call: &Call,
            files: &[ChangedFile],
            output: Output,
        ) -> Result<i32, Failure> {
            runner.launch_with(call, files, output)
        }

        pub fn fallbacks(&self) -> Vec<String> {
            Vec::new()
        }
    }
}
