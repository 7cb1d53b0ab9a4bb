//! A provider's schema: asked for once, and cut to the types that a stack uses.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::grpc::{self, Field, GrpcCall};
use super::process::ProviderProcess;
use super::requirements::TypeNames;
use super::{Cache, Fault};

// The fields of `GetProviderSchema.Response`, which are the same in both protocols.
/// The maps of resources, data sources, ephemeral resources, lists and actions, each by type name.
const TYPES: [usize; 5] = [2, 3, 8, 9, 11];
const DIAGNOSTICS: usize = 4;
const CAPABILITIES: usize = 6;
/// The field `get_provider_schema_optional` of the capabilities.
const SCHEMA_IS_OPTIONAL: usize = 2;
// The fields of `GetResourceIdentitySchemas.Response`.
const IDENTITY_TYPES: [usize; 1] = [1];

/// The size from which stacks share a schema.
///
/// A smaller schema is cheap to build, so each stack asks for its own. That also keeps generic providers right, which
/// build theirs from a file or a server.
const WORTH_SHARING: usize = 256 << 10;

/// A provider's whole answers about its types.
pub(super) struct Schema {
    types: Bytes,
    /// The answer about identities, or `None` for a provider that is older than those.
    identities: Option<Bytes>,
}

impl Schema {
    /// Asks a running provider for its schema.
    pub async fn fetch(process: &ProviderProcess) -> Result<Self, Fault> {
        let types = process.fetch_schema().await?;
        let identities =
            GrpcCall::empty(process.protocol.identity_schemas_path()).fetch(&process.client).await?;
        let schema = Self { types, identities };
        if !schema.is_plain() {
            return Err(Fault::new("a provider reported a problem with its schema"));
        }
        Ok(schema)
    }

    /// Whether both answers are well formed, and the schema came with no error or warning.
    fn is_plain(&self) -> bool {
        let has_no_diagnostics = |fields: Vec<Field>| fields.iter().all(|field| field.number != DIAGNOSTICS);
        grpc::fields(&self.types).is_some_and(has_no_diagnostics)
            && self.identities.as_ref().is_none_or(|identities| grpc::fields(identities).is_some())
    }

    /// Whether a process of the provider works without having been asked for its schema.
    pub fn is_optional(&self) -> bool {
        let capabilities = grpc::field(&self.types, CAPABILITIES);
        capabilities.and_then(|capabilities| grpc::field(capabilities, SCHEMA_IS_OPTIONAL)) == Some(&[1])
    }

    /// The answer to `GetProviderSchema`, with only the named types.
    pub fn types_among(&self, names: &TypeNames) -> Vec<u8> {
        without_unused_types(&self.types, &TYPES, names)
    }

    /// The answer to `GetResourceIdentitySchemas`, with only the named types.
    pub fn identities_among(&self, names: &TypeNames) -> Option<Vec<u8>> {
        Some(without_unused_types(self.identities.as_ref()?, &IDENTITY_TYPES, names))
    }

    /// The types that are not among `names`.
    pub fn left_out(&self, names: &TypeNames) -> Vec<String> {
        let fields = grpc::fields(&self.types).unwrap_or_default();
        let types = fields.iter().filter(|field| TYPES.contains(&field.number)).filter_map(type_name);
        types.filter(|name| !names.contains(*name)).map(str::to_owned).collect()
    }

    /// The schema as the cache keeps it: the length of the types, the types, a byte that says whether identities
    /// follow, and the identities.
    fn to_bytes(&self) -> Vec<u8> {
        let length = (self.types.len() as u64).to_be_bytes();
        let has_identities = [u8::from(self.identities.is_some())];
        [&length, &self.types[..], &has_identities, self.identities.as_deref().unwrap_or_default()].concat()
    }

    fn from_bytes(bytes: Bytes) -> Option<Self> {
        let (length, rest) = bytes.split_first_chunk::<8>()?;
        let (types, rest) = rest.split_at_checked(u64::from_be_bytes(*length).try_into().ok()?)?;
        let (&has_identities, identities) = rest.split_first()?;
        let identities = (has_identities == 1).then(|| bytes.slice_ref(identities));
        Some(Self { types: bytes.slice_ref(types), identities }).filter(Self::is_plain)
    }
}

/// The key of an entry of a map.
fn type_name<'a>(entry: &Field<'a>) -> Option<&'a str> {
    std::str::from_utf8(grpc::field(entry.value, 1)?).ok()
}

/// `message` without the entries of the fields `maps` whose key is not among `names`. All else stays.
fn without_unused_types(message: &[u8], maps: &[usize], names: &TypeNames) -> Vec<u8> {
    let mut kept = Vec::new();
    for field in grpc::fields(message).unwrap_or_default() {
        let is_unused =
            maps.contains(&field.number) && type_name(&field).is_some_and(|name| !names.contains(name));
        if !is_unused {
            kept.extend_from_slice(field.bytes);
        }
    }
    kept
}

/// What this run knows of one schema. Only a large one is shared.
#[derive(Default)]
enum SharedSchema {
    #[default]
    NotAsked,
    Large(Arc<Schema>),
    Small,
}

/// The schemas that stacks share, each by its package's checksum and its environment.
pub(super) struct Schemas {
    known: Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<SharedSchema>>>>,
    pub worth_sharing: usize,
}

impl Default for Schemas {
    fn default() -> Self {
        Self { known: Mutex::default(), worth_sharing: WORTH_SHARING }
    }
}

impl Schemas {
    /// The schema under `key`, or else that which `fetch` gives. While one stack fetches it, the others wait.
    pub async fn get(
        &self,
        key: &str,
        cache: &Cache,
        fetch: impl Future<Output = Result<Schema, Fault>>,
    ) -> Result<Arc<Schema>, Fault> {
        let entry = self.known.lock().entry(key.to_owned()).or_default().clone();
        let mut shared = entry.lock().await;
        match &*shared {
            SharedSchema::NotAsked => {}
            SharedSchema::Large(schema) => return Ok(schema.clone()),
            SharedSchema::Small => {
                drop(shared);
                return Ok(Arc::new(fetch.await?));
            }
        }
        if let Some(schema) = cache.read("schema", key).and_then(|bytes| Schema::from_bytes(bytes.into())) {
            let schema = Arc::new(schema);
            *shared = SharedSchema::Large(schema.clone());
            return Ok(schema);
        }
        let schema = Arc::new(fetch.await?);
        if schema.types.len() < self.worth_sharing {
            *shared = SharedSchema::Small;
        } else {
            cache.write("schema", key, &schema.to_bytes());
            *shared = SharedSchema::Large(schema.clone());
        }
        Ok(schema)
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    #[derive(Clone, PartialEq, Message)]
    struct Response {
        #[prost(bytes, tag = "1")]
        provider: Vec<u8>,
        #[prost(btree_map = "string, bytes", tag = "2")]
        resources: BTreeMap<String, Vec<u8>>,
        #[prost(btree_map = "string, bytes", tag = "7")]
        functions: BTreeMap<String, Vec<u8>>,
        #[prost(btree_map = "string, bytes", tag = "11")]
        actions: BTreeMap<String, Vec<u8>>,
        #[prost(uint64, tag = "40")]
        later_number: u64,
        #[prost(double, tag = "41")]
        later_float: f64,
    }

    #[test]
    fn cutting_drops_the_unused_types_and_nothing_else() {
        let mut draw = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut map = || {
                (0..draw.usize(..8))
                    .map(|_| (format!("t{}", draw.u8(..9)), vec![7; draw.usize(..300)]))
                    .collect()
            };
            let mut response = Response {
                resources: map(),
                functions: map(),
                actions: map(),
                provider: vec![1],
                ..Default::default()
            };
            response.later_number = draw.u64(..);
            response.later_float = draw.f64();
            let names: TypeNames = (0..4).map(|_| format!("t{}", draw.u8(..9))).collect();
            let whole =
                Schema { types: response.encode_to_vec().into(), identities: draw.bool().then(Bytes::new) };
            let stored = Schema::from_bytes(whole.to_bytes().into()).unwrap();
            assert_eq!(stored.identities, whole.identities);

            response.resources.retain(|name, _| names.contains(name));
            response.actions.retain(|name, _| names.contains(name));
            assert_eq!(Response::decode(&stored.types_among(&names)[..]).unwrap(), response);
        }
    }

    #[test]
    fn any_bytes_are_a_schema_or_are_refused() {
        let mut draw = fastrand::Rng::with_seed(2);
        for _ in 0..5000 {
            let bytes: Vec<u8> = (0..draw.usize(..12)).map(|_| draw.u8(..) & draw.u8(..)).collect();
            if let Some(fields) = grpc::fields(&bytes) {
                assert_eq!(fields.iter().flat_map(|field| field.bytes).copied().collect::<Vec<_>>(), bytes);
            }
        }
    }
}
