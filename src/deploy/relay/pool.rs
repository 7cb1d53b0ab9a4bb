//! Which provider process gets a call.
//!
//! Terraform would start one process for the schema, and for each configuration one to validate and one to plan.
//! It opens a connection for each of those, and closes none until it exits. Here the connections that are not yet
//! configured share processes, and the one that is configured keeps its process to itself. So one start serves a
//! configuration from beginning to end, and no process learns the arguments of two.

use std::sync::Arc;

use rmpv::Value;
use tokio::sync::OnceCell;

use super::grpc::{self, GrpcCall};
use super::process::ProviderProcess;
use super::{Context, Fault};

/// The number of one of Terraform's connections.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct ConnectionId(pub usize);

/// A process that starts when it is first needed.
pub(super) type LazyProcess = Arc<OnceCell<Result<ProviderProcess, Fault>>>;

/// The arguments of a `provider` block, as Terraform sends them.
#[derive(Clone, Debug)]
pub(super) struct ProviderArguments(Value);

impl ProviderArguments {
    /// Reads the arguments from a request to validate a provider's configuration.
    pub fn of(validation: &GrpcCall) -> Result<Self, Fault> {
        let read = || {
            let message = validation.message()?;
            let mut msgpack = grpc::field(grpc::field(&message, 1)?, 1)?;
            rmpv::decode::read_value(&mut msgpack).ok()
        };
        read().map(Self).ok_or_else(|| Fault::new("a provider's configuration is not understood"))
    }

    /// Whether these arguments hold nothing that `other` does not hold too.
    fn are_part_of(&self, other: &Self) -> bool {
        is_part_of(&self.0, &other.0)
    }
}

/// Whether `part` equals `whole` wherever it is known.
///
/// When Terraform validates, variables are still unknown. An unknown value travels as an extension of MessagePack.
fn is_part_of(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Ext(..), _) => true,
        (Value::Array(parts), Value::Array(wholes)) => {
            parts.len() == wholes.len()
                && parts.iter().zip(wholes).all(|(part, whole)| is_part_of(part, whole))
        }
        (Value::Map(parts), Value::Map(wholes)) => {
            let mut pairs = parts.iter().zip(wholes);
            parts.len() == wholes.len()
                && pairs.all(|(part, whole)| part.0 == whole.0 && is_part_of(&part.1, &whole.1))
        }
        _ => part == whole,
    }
}

/// A connection that needs a process, with all that decides which one it may get.
pub(super) struct ProcessRequest<'a> {
    pub connection: ConnectionId,
    pub context: &'a Context,
    /// The connection's configuration, or `None` until it has validated one.
    pub arguments: Option<&'a ProviderArguments>,
}

/// One process of a pool, with what it has been used for.
struct Slot {
    process: LazyProcess,
    context: Context,
    /// All that the process has been told about a configuration.
    seen: Option<ProviderArguments>,
    /// The connection whose configuration the process has validated last.
    validated_for: Option<ConnectionId>,
    /// The connection that has configured the process.
    owner: Option<ConnectionId>,
}

/// The processes of one provider, for one command.
#[derive(Default)]
pub(super) struct Pool {
    slots: Vec<Slot>,
}

/// A process that a connection may now configure.
pub(super) struct Claim {
    pub process: LazyProcess,
    /// Whether the process has yet to validate this configuration, which Terraform always has a provider do first.
    pub must_validate: bool,
}

impl Pool {
    /// A process for one call. Any but a configured connection may get another the next time.
    pub fn process_for(&mut self, request: &ProcessRequest) -> LazyProcess {
        self.choose(request).process.clone()
    }

    /// A process that is to validate the arguments of `request`.
    pub fn process_to_validate(&mut self, request: &ProcessRequest) -> LazyProcess {
        let slot = self.choose(request);
        slot.seen = request.arguments.cloned();
        slot.validated_for = Some(request.connection);
        slot.process.clone()
    }

    /// A process that no other connection will get from now on.
    pub fn claim(&mut self, request: &ProcessRequest) -> Claim {
        let slot = self.choose(request);
        slot.owner = Some(request.connection);
        Claim { process: slot.process.clone(), must_validate: slot.validated_for != Some(request.connection) }
    }

    /// A process that has no configuration yet.
    pub fn unconfigured_process(&mut self, context: &Context) -> LazyProcess {
        self.process_for(&ProcessRequest { connection: ConnectionId(usize::MAX), context, arguments: None })
    }

    /// The process that `connection` has claimed, if any.
    pub fn owned_by(&self, connection: ConnectionId) -> Option<LazyProcess> {
        self.slots.iter().find(|slot| slot.owner == Some(connection)).map(|slot| slot.process.clone())
    }

    pub fn processes(&self) -> Vec<LazyProcess> {
        self.slots.iter().map(|slot| slot.process.clone()).collect()
    }

    /// The best slot for `request`: the connection's own, else a free one, else a new one.
    ///
    /// A slot is free if nobody owns it, it has the same context, and it has seen no other configuration. Of the free
    /// ones, a slot that has validated for this connection is best, and then one that has validated at all.
    fn choose(&mut self, request: &ProcessRequest) -> &mut Slot {
        let connection = Some(request.connection);
        let is_free = |slot: &Slot| {
            let has_seen_no_other = match (&slot.seen, request.arguments) {
                (Some(seen), Some(arguments)) => seen.are_part_of(arguments),
                _ => true,
            };
            slot.owner.is_none() && slot.context == *request.context && has_seen_no_other
        };
        let first = |suits: &dyn Fn(&Slot) -> bool| self.slots.iter().position(suits);
        let found = first(&|slot| slot.owner == connection)
            .or_else(|| first(&|slot| slot.validated_for == connection && is_free(slot)))
            .or_else(|| first(&|slot| slot.seen.is_some() && is_free(slot)))
            .or_else(|| first(&is_free));
        let position = found.unwrap_or_else(|| {
            let context = request.context.clone();
            self.slots.push(Slot {
                process: Arc::default(),
                context,
                seen: None,
                validated_for: None,
                owner: None,
            });
            self.slots.len() - 1
        });
        &mut self.slots[position]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};
    use std::path::Path;

    use super::*;

    fn arguments(key: Value) -> ProviderArguments {
        ProviderArguments(Value::Map(vec![("key".into(), key)]))
    }

    /// Connections validate, call and configure in a drawn order, with a key that is known or not.
    #[test]
    fn no_process_learns_two_keys_or_serves_two_configurations() {
        let contexts = ["/a", "/b"].map(|dir| Context::new(Path::new(dir), []));
        for seed in 0..300 {
            let mut draw = fastrand::Rng::with_seed(seed);
            let mut pool = Pool::default();
            let keys: Vec<Option<u8>> = (0..6).map(|_| draw.bool().then(|| draw.u8(..3))).collect();
            let mut steps_done = [0; 6];
            let mut learnt = BTreeMap::<_, BTreeSet<_>>::new();
            let mut directories = BTreeMap::new();
            let mut owners = BTreeMap::new();
            for _ in 0..30 {
                let number = draw.usize(..6);
                let own = arguments(keys[number].map_or(Value::Ext(0, vec![0]), Value::from));
                let context = &contexts[number % 2];
                let request =
                    ProcessRequest { connection: ConnectionId(number), context, arguments: Some(&own) };
                let step = steps_done[number];
                steps_done[number] += 1;
                let process = Arc::as_ptr(&match step {
                    0 => pool.process_to_validate(&request),
                    2 => pool.claim(&request).process,
                    _ => pool.process_for(&request),
                });
                if step == 0 || step == 2 {
                    learnt.entry(process).or_default().extend(keys[number]);
                }
                if step == 2 {
                    assert_eq!(owners.insert(process, number), None, "seed {seed}");
                }
                let expected_owner = (step >= 2).then_some(&number);
                assert_eq!(owners.get(&process), expected_owner, "seed {seed}");
                assert_eq!(*directories.entry(process).or_insert(number % 2), number % 2, "seed {seed}");
            }
            assert!(learnt.values().all(|keys| keys.len() <= 1), "seed {seed}");
        }
    }

    #[test]
    fn the_process_that_validated_goes_on_to_plan() {
        let context = Context::new(Path::new("/"), []);
        let mut pool = Pool::default();
        let unknown = arguments(Value::Ext(0, vec![0]));
        let known = arguments("secret".into());
        pool.unconfigured_process(&context);
        pool.process_to_validate(&ProcessRequest {
            connection: ConnectionId(0),
            context: &context,
            arguments: Some(&unknown),
        });
        let planner =
            ProcessRequest { connection: ConnectionId(1), context: &context, arguments: Some(&known) };
        pool.process_to_validate(&planner);
        assert!(!pool.claim(&planner).must_validate);
        assert_eq!(pool.processes().len(), 1);
    }
}
