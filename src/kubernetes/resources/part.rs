//! Stores large data as numbered objects that are each within the API server's limit.

use futures_util::{StreamExt, TryStreamExt, stream};
use k8s_openapi::ByteString;
use kube::Api;
use kube::api::{ObjectMeta, TypeMeta};
use serde::{Deserialize, Serialize};

use super::{custom_resource, types_of};
use crate::kubernetes::api::{Object, create_if_missing};

/// The most bytes in one part. As base64, this stays below etcd's default limit of 1.5 MiB.
const PART_SIZE: usize = 900 * 1024;
const REQUESTS_AT_ONCE: usize = 4;

/// The `spec` of one part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PartSpec {
    /// The number of parts that the data has.
    total: usize,
    pub data: ByteString,
}

/// A kind whose objects `NAME-0`, `NAME-1`, ... together hold one piece of data.
pub(in crate::kubernetes) trait Parts: Object {
    const MOST_PARTS: usize;
    const LARGEST: usize = Self::MOST_PARTS * PART_SIZE;

    fn new(metadata: ObjectMeta, part: PartSpec) -> Self;
    fn into_part(self) -> PartSpec;

    fn part_name(name: &str, index: usize) -> String {
        format!("{name}-{index}")
    }

    /// Stores `data`, which must not be empty, in parts. Each part gets the labels and owners of `template`.
    async fn write(api: &Api<Self>, name: &str, template: &ObjectMeta, data: &[u8]) -> kube::Result<()> {
        let total = data.len().div_ceil(PART_SIZE);
        let writes = data.chunks(PART_SIZE).enumerate().map(|(index, data)| async move {
            let metadata = ObjectMeta { name: Some(Self::part_name(name, index)), ..template.clone() };
            create_if_missing(api, &Self::new(metadata, PartSpec { total, data: ByteString(data.into()) }))
                .await
        });
        stream::iter(writes).buffer_unordered(REQUESTS_AT_ONCE).try_collect().await
    }

    /// Reads and joins the parts of `name`.
    async fn read(api: &Api<Self>, name: &str) -> kube::Result<Vec<u8>> {
        let get = async |index| api.get(&Self::part_name(name, index)).await.map(Self::into_part);
        let first = get(0).await?;
        let rest = stream::iter(1..first.total.min(Self::MOST_PARTS)).map(&get).buffered(REQUESTS_AT_ONCE);
        rest.try_fold(first.data.0, async |mut data, part| {
            data.extend(part.data.0);
            Ok(data)
        })
        .await
    }
}

macro_rules! parts {
    ($(#[$doc:meta])* $kind:ident, $plural:literal, $most:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub(crate) struct $kind {
            #[serde(flatten)]
            types: TypeMeta,
            metadata: ObjectMeta,
            spec: PartSpec,
        }

        custom_resource!($kind, $plural);

        impl Parts for $kind {
            const MOST_PARTS: usize = $most;

            fn new(metadata: ObjectMeta, spec: PartSpec) -> Self {
                Self { types: types_of::<Self>(), metadata, spec }
            }

            fn into_part(self) -> PartSpec {
                self.spec
            }
        }
    };
}

parts! {
    /// The archive of a run, named after the run. Users can write it but not read it.
    Upload, "uploads", 512
}

parts! {
    /// The output of a finished run, named after its pod. Only that pod can write it.
    Transcript, "transcripts", 64
}
