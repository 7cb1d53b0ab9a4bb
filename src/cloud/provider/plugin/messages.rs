//! The messages of plugin protocol 6, with only the fields that a provider of data sources needs.

use std::collections::BTreeMap;

use prost::Message;

#[derive(Message)]
pub(super) struct Empty {}

/// An object with every attribute of its schema, in MessagePack.
#[derive(Message)]
pub(super) struct Encoded {
    #[prost(bytes = "vec", tag = "1")]
    pub msgpack: Vec<u8>,
}

#[derive(Message)]
pub(super) struct Problem {
    /// 1 for an error, and 2 for a warning.
    #[prost(int32, tag = "1")]
    pub severity: i32,
    #[prost(string, tag = "2")]
    pub summary: String,
    #[prost(string, tag = "3")]
    pub detail: String,
}

#[derive(Message)]
pub(super) struct Schemas {
    #[prost(message, optional, tag = "1")]
    pub provider: Option<Schema>,
    #[prost(btree_map = "string, message", tag = "3")]
    pub data_sources: BTreeMap<String, Schema>,
}

#[derive(Message, PartialEq)]
pub(super) struct Schema {
    #[prost(message, optional, tag = "2")]
    pub block: Option<Block>,
}

#[derive(Message, PartialEq)]
pub(super) struct Block {
    #[prost(message, repeated, tag = "2")]
    pub attributes: Vec<Attribute>,
}

#[derive(Message, PartialEq)]
pub(super) struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    /// The type, in JSON.
    #[prost(string, tag = "2")]
    pub kind: String,
    #[prost(string, tag = "3")]
    pub description: String,
    #[prost(bool, tag = "4")]
    pub required: bool,
    #[prost(bool, tag = "5")]
    pub optional: bool,
    #[prost(bool, tag = "6")]
    pub computed: bool,
}

/// The request of `ValidateProviderConfig`.
#[derive(Message)]
pub(super) struct Proposal {
    #[prost(message, optional, tag = "1")]
    pub config: Option<Encoded>,
}

/// The response of `ValidateProviderConfig`.
#[derive(Message)]
pub(super) struct Verdict {
    #[prost(message, repeated, tag = "2")]
    pub problems: Vec<Problem>,
}

/// The request of `ConfigureProvider` and of `ReadDataSource`.
#[derive(Message)]
pub(super) struct Arguments {
    #[prost(message, optional, tag = "2")]
    pub config: Option<Encoded>,
}

/// The response of `ConfigureProvider`.
#[derive(Message)]
pub(super) struct Configured {
    #[prost(message, repeated, tag = "1")]
    pub problems: Vec<Problem>,
}

/// The response of `ReadDataSource`.
#[derive(Message)]
pub(super) struct Reading {
    #[prost(message, optional, tag = "1")]
    pub state: Option<Encoded>,
    #[prost(message, repeated, tag = "2")]
    pub problems: Vec<Problem>,
}
