//! Which provider process gets a call.
//!
//! Terraform would start one process for the schema, and for each configuration one to validate and one to plan.
//! It opens a connection for each of those, and closes none until it exits. Here the connections that are not yet
//! configured share processes, and the one that is configured keeps its process to itself. So one start serves a
//! configuration from beginning to end, and no process learns the arguments of two.

use std::sync::Arc;

use rmpv::Value;
use tokio::sync::OnceCell;

use super::grpc::{self, Call};
use super::process::Process;
use super::{Context, Fault};

/// The number of one of Terraform's connections.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct ConnectionId(pub usize);

/// A process that starts when it is first needed.
pub(super) type LazyProcess = Arc<OnceCell<Result<Process, Fault>>>;

/// The arguments of a `provider` block, as Terraform sends them.
#[derive(Clone, Debug)]
pub(super) struct Arguments(Value);

impl Arguments {
    /// Reads those of a request to validate a provider's configuration.
    pub fn of(validation: &Call) -> Result<Self, Fault> {
        let read = || {
            let message = validation.message()?;
            let mut msgpack = grpc::field(grpc::field(&message, 1)?, 1)?;
            rmpv::decode::read_value(&mut msgpack).ok()
        };
        read().map(Self).ok_or_else(|| Fault::new("a provider's configuration is not understood"))
    }

    /// Whether these hold nothing that `other` does not hold too.
    fn are_part_of(&self, other: &Self) -> bool {
        is_part_of(&self.0, &other.0)
    }
}

/// When Terraform validates, variables are still unknown. An unknown value travels as an extension.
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

/// Who wants a process.
pub(super) struct Applicant<'a> {
    pub connection: ConnectionId,
    pub context: &'a Context,
    /// It is `None` until the connection has validated its configuration.
    pub arguments: Option<&'a Arguments>,
}

struct Slot {
    process: LazyProcess,
    context: Context,
    /// All that the process has been told about a configuration.
    seen: Option<Arguments>,
    /// The connection whose configuration it has validated last.
    validated_for: Option<ConnectionId>,
    /// The connection that has configured it.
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
    /// Terraform has a provider validate its configuration first, and this process has not done so.
    pub must_validate: bool,
}

impl Pool {
    /// A process for one call. Any but a configured connection may get another the next time.
    pub fn lend(&mut self, applicant: &Applicant) -> LazyProcess {
        self.choose(applicant).process.clone()
    }

    /// A process that is to validate the applicant's arguments.
    pub fn lend_to_validate(&mut self, applicant: &Applicant) -> LazyProcess {
        let slot = self.choose(applicant);
        slot.seen = applicant.arguments.cloned();
        slot.validated_for = Some(applicant.connection);
        slot.process.clone()
    }

    /// A process that no other connection will get from now on.
    pub fn claim(&mut self, applicant: &Applicant) -> Claim {
        let slot = self.choose(applicant);
        slot.owner = Some(applicant.connection);
        Claim {
            process: slot.process.clone(),
            must_validate: slot.validated_for != Some(applicant.connection),
        }
    }

    /// A process that has no configuration yet.
    pub fn lend_unconfigured(&mut self, context: &Context) -> LazyProcess {
        self.lend(&Applicant { connection: ConnectionId(usize::MAX), context, arguments: None })
    }

    pub fn owned_by(&self, connection: ConnectionId) -> Option<LazyProcess> {
        self.slots.iter().find(|slot| slot.owner == Some(connection)).map(|slot| slot.process.clone())
    }

    pub fn processes(&self) -> Vec<LazyProcess> {
        self.slots.iter().map(|slot| slot.process.clone()).collect()
    }

    fn choose(&mut self, applicant: &Applicant) -> &mut Slot {
        let connection = Some(applicant.connection);
        let is_free = |slot: &Slot| {
            let has_seen_no_other = match (&slot.seen, applicant.arguments) {
                (Some(seen), Some(arguments)) => seen.are_part_of(arguments),
                _ => true,
            };
            slot.owner.is_none() && slot.context == *applicant.context && has_seen_no_other
        };
        let first = |suits: &dyn Fn(&Slot) -> bool| self.slots.iter().position(suits);
        let found = first(&|slot| slot.owner == connection)
            .or_else(|| first(&|slot| slot.validated_for == connection && is_free(slot)))
            .or_else(|| first(&|slot| slot.seen.is_some() && is_free(slot)))
            .or_else(|| first(&is_free));
        let position = found.unwrap_or_else(|| {
            let context = applicant.context.clone();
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

    fn arguments(key: Value) -> Arguments {
        Arguments(Value::Map(vec![("key".into(), key)]))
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
                let applicant =
                    Applicant { connection: ConnectionId(number), context, arguments: Some(&own) };
                let step = steps_done[number];
                steps_done[number] += 1;
                let process = Arc::as_ptr(&match step {
                    0 => pool.lend_to_validate(&applicant),
                    2 => pool.claim(&applicant).process,
                    _ => pool.lend(&applicant),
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
        pool.lend_unconfigured(&context);
        pool.lend_to_validate(&Applicant {
            connection: ConnectionId(0),
            context: &context,
            arguments: Some(&unknown),
        });
        let planner = Applicant { connection: ConnectionId(1), context: &context, arguments: Some(&known) };
        pool.lend_to_validate(&planner);
        assert!(!pool.claim(&planner).must_validate);
        assert_eq!(pool.processes().len(), 1);
    }
}
