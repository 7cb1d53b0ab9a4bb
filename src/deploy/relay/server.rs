//! The sockets on which one command of Terraform reaches its providers, and the answer to each call.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use h2::RecvStream;
use h2::server::SendResponse;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};

use super::grpc::{self, GrpcCall, Method, Protocol};
use super::package::{self, Package};
use super::pool::{ConnectionId, LazyProcess, Pool, ProcessRequest, ProviderArguments};
use super::process::ProviderProcess;
use super::requirements::{Configuration, TypeNames};
use super::schema::Schema;
use super::stack::StackSchemas;
use super::{Context, Fault, Relay};

/// What the relay has seen of one command.
#[derive(Default)]
pub(super) struct Observations {
    /// The first thing that went wrong in the relay.
    pub fault: Option<Fault>,
    /// The schemas that Terraform got a part of.
    pub schemas: Vec<Arc<Schema>>,
    /// The names of the types that Terraform got.
    pub type_names: TypeNames,
}

/// Whether Terraform will call providers in a command. In any other it only verifies their packages.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ProviderCalls {
    Expected,
    None,
}

/// The relay for one command.
pub(super) struct Server {
    relay: Arc<Relay>,
    stack_schemas: Arc<StackSchemas>,
    providers: Vec<ServedProvider>,
    /// The Terraform processes that have called. A wrapper may start several.
    callers: Mutex<BTreeMap<i32, Arc<Caller>>>,
    observations: Mutex<Observations>,
    /// The directory with all sockets, which only this user can enter.
    dir: TempDir,
}

/// A provider package, and its processes for this command.
struct ServedProvider {
    package: Package,
    pool: Mutex<Pool>,
}

/// A Terraform process whose lock file and code agree with the packages that are served.
struct Caller {
    context: Context,
    type_names: TypeNames,
}

/// One connection, which Terraform takes for one provider process.
struct Connection {
    id: ConnectionId,
    server: Arc<Server>,
    /// The index of the connection's provider in [`Server::providers`].
    provider: usize,
    protocol: Protocol,
    pid: i32,
    /// The connection's request to validate its configuration, once it has sent one.
    validation: Mutex<Option<(GrpcCall, ProviderArguments)>>,
}

impl Server {
    pub fn new(
        relay: Arc<Relay>,
        stack_schemas: Arc<StackSchemas>,
        packages: Vec<Package>,
    ) -> Result<Arc<Self>, Fault> {
        // The path of a socket has room for about 100 bytes, which `TMPDIR` may use up.
        let preferred = std::env::temp_dir();
        let has_room = preferred.is_absolute() && preferred.as_os_str().len() <= 60;
        let parent = if has_room { preferred } else { PathBuf::from("/tmp") };
        let mut private = tempfile::Builder::new();
        let dir = private.prefix("terrace-").permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
        let providers =
            packages.into_iter().map(|package| ServedProvider { package, pool: Mutex::default() }).collect();
        Ok(Arc::new(Self {
            relay,
            stack_schemas,
            providers,
            callers: Mutex::default(),
            observations: Mutex::default(),
            dir,
        }))
    }

    /// Starts to listen, and returns the value for `TF_REATTACH_PROVIDERS`.
    pub async fn listen(self: &Arc<Self>, expected: &Context, calls: ProviderCalls) -> Result<String, Fault> {
        let protocols =
            join_all(self.providers.iter().map(|provider| self.protocol(provider, expected, calls)));
        let mut addresses = serde_json::Map::new();
        for (number, protocol) in protocols.await.into_iter().enumerate() {
            let protocol = protocol?;
            let socket = self.dir.path().join(number.to_string());
            tokio::spawn(self.clone().accept(UnixListener::bind(&socket)?, number, protocol));
            let address = self.providers[number].package.address.clone();
            addresses.insert(address, reattach_settings(&socket, protocol)?);
        }
        Ok(serde_json::Value::Object(addresses).to_string())
    }

    /// Ends the providers, and tells what happened.
    pub async fn finish(&self) -> Observations {
        let observations = std::mem::take(&mut *self.observations.lock());
        let processes: Vec<_> = self.providers.iter().flat_map(|it| it.pool.lock().processes()).collect();
        let running = processes.iter().filter_map(|process| process.get()?.as_ref().ok());
        join_all(running.map(ProviderProcess::shut_down)).await;
        observations
    }

    /// The protocol that a provider speaks, from the cache or else by starting it.
    ///
    /// Terraform must be told the protocol beforehand, and only a running provider says which it speaks.
    async fn protocol(
        &self,
        provider: &ServedProvider,
        expected: &Context,
        calls: ProviderCalls,
    ) -> Result<Protocol, Fault> {
        if let Some(protocol) = self.relay.protocol_of(&provider.package) {
            return Ok(protocol);
        }
        if calls == ProviderCalls::None {
            // If Terraform calls after all and this is wrong, that is a fault like any other.
            return Ok(Protocol::Five);
        }
        let process = provider.pool.lock().unconfigured_process(expected);
        let protocol = self.started(provider, &process, expected).await?.protocol;
        self.relay.remember_protocol(&provider.package, protocol);
        Ok(protocol)
    }

    /// The running `process`, which is started if this is its first use.
    async fn started<'p>(
        &self,
        provider: &ServedProvider,
        process: &'p LazyProcess,
        context: &Context,
    ) -> Result<&'p ProviderProcess, Fault> {
        let started =
            process.get_or_init(|| ProviderProcess::start(&provider.package, context, self.dir.path())).await;
        started.as_ref().map_err(Fault::clone)
    }

    /// Accepts the connections to one provider's socket, but only from processes of this user.
    async fn accept(self: Arc<Self>, listener: UnixListener, provider: usize, protocol: Protocol) {
        for number in 0.. {
            let stream = match listener.accept().await {
                Ok((stream, _)) => stream,
                Err(cause) => return self.report(cause.into()),
            };
            let Ok(peer) = stream.peer_cred() else { continue };
            let Some(pid) = peer.pid().filter(|_| peer.uid() == rustix::process::geteuid().as_raw()) else {
                self.report(Fault::new("Terraform runs as another user"));
                continue;
            };
            let id = ConnectionId(number);
            let connection = Connection {
                id,
                server: self.clone(),
                provider,
                protocol,
                pid,
                validation: Mutex::default(),
            };
            tokio::spawn(Arc::new(connection).serve(stream));
        }
    }

    /// Notes `fault`, unless an earlier one has been noted.
    fn report(&self, fault: Fault) {
        self.observations.lock().fault.get_or_insert(fault);
    }

    /// The process `pid`, once it has passed the checks that Terraform leaves out for a relayed provider.
    fn verify_caller(&self, pid: i32) -> Result<Arc<Caller>, Fault> {
        let mut callers = self.callers.lock();
        if let Some(caller) = callers.get(&pid) {
            return Ok(caller.clone());
        }
        let context = Context::of_caller(pid)?;
        if context.is_provider_development() {
            return Err(Fault::new("a wrapper sets `TF_LOG` or `dev_overrides`"));
        }
        let lock_file = package::lock_file(&context);
        for ServedProvider { package, .. } in &self.providers {
            let locked = lock_file.iter().find(|locked| locked.address == package.address);
            let installed =
                locked.map(|locked| self.relay.packages.installed(&context, locked, &self.relay.cache));
            if installed.transpose()?.is_none_or(|installed| installed.checksum != package.checksum) {
                return Err(Fault(format!("Terraform ran in a directory with another {}", package.address)));
            }
        }
        let configuration = Configuration::read(&context)?;
        configuration.check_versions(&lock_file)?;
        let mut type_names = configuration.words();
        type_names.extend(self.stack_schemas.types_in_state.lock().iter().cloned());
        self.observations.lock().type_names.clone_from(&type_names);
        let caller = Arc::new(Caller { context, type_names });
        callers.insert(pid, caller.clone());
        Ok(caller)
    }

    /// A provider's whole schema: the one that this stack has used, else a shared one, else a new one.
    async fn schema(&self, provider: &ServedProvider, context: &Context) -> Result<Arc<Schema>, Fault> {
        let key = format!("{} {}", provider.package.checksum, context.schema_key());
        let own = self.stack_schemas.schemas.lock().entry(key.clone()).or_default().clone();
        let fetch = async {
            let process = provider.pool.lock().unconfigured_process(context);
            Schema::fetch(self.started(provider, &process, context).await?).await
        };
        let schema = own.get_or_try_init(|| self.relay.schemas.get(&key, &self.relay.cache, fetch)).await?;
        Ok(schema.clone())
    }
}

/// The entry of `TF_REATTACH_PROVIDERS` for one provider.
fn reattach_settings(socket: &Path, protocol: Protocol) -> Result<serde_json::Value, Fault> {
    let socket = socket.to_str().ok_or_else(|| Fault::new("the temporary directory's name is not UTF-8"))?;
    // Terraform watches the process `Pid`. With `Test` it does not kill it when it is done.
    Ok(serde_json::json!({
        "Protocol": "grpc",
        "ProtocolVersion": protocol.number(),
        "Pid": std::process::id(),
        "Test": true,
        "Addr": { "Network": "unix", "String": socket },
    }))
}

impl Connection {
    /// Answers each call of the connection. Terraform ends its connections by exiting, so a broken one is no fault.
    async fn serve(self: Arc<Self>, stream: UnixStream) {
        let mut settings = h2::server::Builder::new();
        settings.initial_window_size(grpc::WINDOW).initial_connection_window_size(grpc::WINDOW);
        let Ok(mut calls) = settings.handshake(stream).await else { return };
        while let Some(Ok((request, mut reply))) = calls.accept().await {
            let connection = self.clone();
            tokio::spawn(async move {
                if let Err(fault) = connection.answer(request, &mut reply).await {
                    connection.server.report(fault);
                    reply.send_reset(h2::Reason::INTERNAL_ERROR);
                }
            });
        }
    }

    /// Answers one call: from the schema if it asks for that, and otherwise through a provider process. A call that
    /// would change infrastructure is refused.
    async fn answer(
        &self,
        request: http::Request<RecvStream>,
        reply: &mut SendResponse<Bytes>,
    ) -> Result<(), Fault> {
        let method = self.protocol.method(request.uri().path())?;
        if method == Method::Plugin {
            _ = grpc::answer(reply, None);
            return Ok(());
        }
        // A call that cannot be read to its end has been cancelled by Terraform.
        let Ok(call) = GrpcCall::receive(request).await else { return Ok(()) };
        let server = &self.server;
        let provider = &server.providers[self.provider];
        let caller = server.verify_caller(self.pid)?;
        match method {
            Method::Change => {
                return Err(Fault::new("a command tried to change something through the relay"));
            }
            Method::Schema => {
                let schema = server.schema(provider, &caller.context).await?;
                _ = grpc::answer(reply, Some(&schema.types_among(&caller.type_names)));
                let schemas = &mut server.observations.lock().schemas;
                if !schemas.iter().any(|told| Arc::ptr_eq(told, &schema)) {
                    schemas.push(schema);
                }
            }
            Method::IdentitySchemas => {
                let schema = server.schema(provider, &caller.context).await?;
                _ = grpc::answer(reply, schema.identities_among(&caller.type_names).as_deref());
            }
            // A process that is shared has nothing to stop that is this connection's alone.
            Method::Stop if provider.pool.lock().owned_by(self.id).is_none() => {
                _ = grpc::answer(reply, Some(&[]))
            }
            _ => self.forward(&call, method, &caller.context, reply).await?,
        }
        Ok(())
    }

    /// Sends a call to the right provider process, and passes its answer on.
    async fn forward(
        &self,
        call: &GrpcCall,
        method: Method,
        context: &Context,
        reply: &mut SendResponse<Bytes>,
    ) -> Result<(), Fault> {
        let provider = &self.server.providers[self.provider];
        let choice = self.choose_process(call, method, context)?;
        let process = self.server.started(provider, &choice.process, context).await?;
        if process.protocol != self.protocol {
            return Err(Fault(format!("the provider {} changed its protocol", provider.package.address)));
        }
        // Older providers set themselves up when they are asked for their schema.
        let set_up = async {
            if !self.server.schema(provider, context).await?.is_optional() {
                process.fetch_schema().await?;
            }
            Ok::<_, Fault>(())
        };
        process.is_set_up.get_or_try_init(|| set_up).await?;
        if let Some(validation) = choice.validation_to_repeat {
            validation.fetch(&process.client).await?;
        }
        tokio::select! {
            response = call.send(&process.client) => grpc::pass_on(response?, reply).await,
            // Dropping the call cancels it in the provider too.
            _ = std::future::poll_fn(|waker| reply.poll_reset(waker)) => Ok(()),
        }
    }

    /// Takes the process for a call from the pool. Configuring a process makes it this connection's own.
    fn choose_process(
        &self,
        call: &GrpcCall,
        method: Method,
        context: &Context,
    ) -> Result<ChosenProcess, Fault> {
        let mut validation = self.validation.lock();
        if method == Method::ValidateProvider {
            *validation = Some((call.clone(), ProviderArguments::of(call)?));
        }
        let arguments = validation.as_ref().map(|(_, arguments)| arguments);
        let request = ProcessRequest { connection: self.id, context, arguments };
        let mut pool = self.server.providers[self.provider].pool.lock();
        let process = match method {
            Method::Configure => {
                let Some((validation, _)) = &*validation else {
                    return Err(Fault::new("Terraform configured a provider without validating it"));
                };
                let claim = pool.claim(&request);
                let validation_to_repeat = claim.must_validate.then(|| validation.clone());
                return Ok(ChosenProcess { process: claim.process, validation_to_repeat });
            }
            Method::ValidateProvider => pool.process_to_validate(&request),
            _ => pool.process_for(&request),
        };
        Ok(ChosenProcess { process, validation_to_repeat: None })
    }
}

/// The process that gets a call.
struct ChosenProcess {
    process: LazyProcess,
    /// A request to validate the configuration, which the process must get first.
    validation_to_repeat: Option<GrpcCall>,
}
