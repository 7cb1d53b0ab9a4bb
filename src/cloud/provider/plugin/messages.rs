//! Declares the messages of plugin protocol 6, with only the fields that a provider of data sources needs.

use std::collections::BTreeMap;

use prost::Message;

#[derive(Message)]
pub(super) struct Empty {}

/// An object with every attribute of its schema, in MessagePack.
#[derive(Message)]
pub(super) struct DynamicValue {
    #[prost(bytes = "vec", tag = "1")]
    pub msgpack: Vec<u8>,
}

/// An error or a warning, as Terraform shows it.
#[derive(Message)]
pub(super) struct PluginDiagnostic {
    /// 1 for an error, and 2 for a warning.
    #[prost(int32, tag = "1")]
    pub severity: i32,
    #[prost(string, tag = "2")]
    pub summary: String,
    #[prost(string, tag = "3")]
    pub detail: String,
}

/// The response of `GetProviderSchema`.
#[derive(Message)]
pub(super) struct SchemaResponse {
    #[prost(message, optional, tag = "1")]
    pub provider: Option<Schema>,
    #[prost(btree_map = "string, message", tag = "3")]
    pub data_sources: BTreeMap<String, Schema>,
}

#[derive(Message, PartialEq)]
pub(super) struct Schema {
    #[prost(message, optional, tag = "2")]
    pub block: Option<SchemaBlock>,
}

/// The attributes in the schema of a provider or a data source.
#[derive(Message, PartialEq)]
pub(super) struct SchemaBlock {
    #[prost(message, repeated, tag = "2")]
    pub attributes: Vec<SchemaAttribute>,
}

/// The declaration of one attribute in a schema.
#[derive(Message, PartialEq)]
pub(super) struct SchemaAttribute {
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
pub(super) struct ValidateRequest {
    #[prost(message, optional, tag = "1")]
    pub config: Option<DynamicValue>,
}

/// The response of `ValidateProviderConfig`.
#[derive(Message)]
pub(super) struct ValidateResponse {
    #[prost(message, repeated, tag = "2")]
    pub problems: Vec<PluginDiagnostic>,
}

/// The request of `ConfigureProvider` and of `ReadDataSource`.
#[derive(Message)]
pub(super) struct ConfigRequest {
    #[prost(message, optional, tag = "2")]
    pub config: Option<DynamicValue>,
}

/// The response of `ConfigureProvider`.
#[derive(Message)]
pub(super) struct ConfigureResponse {
    #[prost(message, repeated, tag = "1")]
    pub problems: Vec<PluginDiagnostic>,
}

/// The response of `ReadDataSource`.
#[derive(Message)]
pub(super) struct ReadResponse {
    #[prost(message, optional, tag = "1")]
    pub state: Option<DynamicValue>,
    #[prost(message, repeated, tag = "2")]
    pub problems: Vec<PluginDiagnostic>,
}
