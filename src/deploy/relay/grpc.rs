//! gRPC over HTTP/2, with messages as bytes. The relay decodes only the few fields that it needs.

use bytes::{BufMut, Bytes, BytesMut};
use h2::RecvStream;
use h2::client::SendRequest;
use h2::server::SendResponse;
use http::{HeaderMap, HeaderValue, Request, Response};

use super::Fault;

/// The window of HTTP/2's flow control, large enough that neither side waits for the other in the middle of a schema.
pub(super) const WINDOW: u32 = 16 << 20;
const STATUS: &str = "grpc-status";
const OK: &str = "0";
const UNIMPLEMENTED: &str = "12";

/// The version of Terraform's plugin protocol.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Protocol {
    Five,
    Six,
}

/// The calls that the relay tells apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Method {
    Schema,
    IdentitySchemas,
    ValidateProvider,
    Configure,
    Stop,
    /// A call that changes infrastructure.
    Change,
    /// Any other call of a provider.
    Other,
    /// A call of the plugin framework, about the process and its output.
    Plugin,
}

impl Protocol {
    pub fn parse(number: &str) -> Option<Self> {
        match number {
            "5" => Some(Self::Five),
            "6" => Some(Self::Six),
            _ => None,
        }
    }

    pub fn number(self) -> u8 {
        match self {
            Self::Five => 5,
            Self::Six => 6,
        }
    }

    pub fn schema_path(self) -> &'static str {
        match self {
            Self::Five => "/tfplugin5.Provider/GetSchema",
            Self::Six => "/tfplugin6.Provider/GetProviderSchema",
        }
    }

    pub fn identity_schemas_path(self) -> &'static str {
        match self {
            Self::Five => "/tfplugin5.Provider/GetResourceIdentitySchemas",
            Self::Six => "/tfplugin6.Provider/GetResourceIdentitySchemas",
        }
    }

    /// The kind of call that `path` names. It fails for a call of another protocol.
    pub fn method(self, path: &str) -> Result<Method, Fault> {
        if path.starts_with("/plugin.") {
            return Ok(Method::Plugin);
        }
        let Some(name) = path.strip_prefix(&format!("/tfplugin{}.Provider/", self.number())) else {
            return Err(Fault(format!("the call {path} is not of the provider's protocol")));
        };
        Ok(match name {
            "GetSchema" | "GetProviderSchema" => Method::Schema,
            "GetResourceIdentitySchemas" => Method::IdentitySchemas,
            "PrepareProviderConfig" | "ValidateProviderConfig" => Method::ValidateProvider,
            "Configure" | "ConfigureProvider" => Method::Configure,
            "Stop" | "StopProvider" => Method::Stop,
            "ApplyResourceChange" | "InvokeAction" | "WriteStateBytes" => Method::Change,
            _ => Method::Other,
        })
    }
}

/// One gRPC call, with its whole request.
#[derive(Clone)]
pub(super) struct GrpcCall {
    pub path: String,
    headers: HeaderMap,
    /// The messages, each behind its length.
    body: Bytes,
}

impl GrpcCall {
    /// A call of the relay's own, whose message has no fields.
    pub fn empty(path: &str) -> Self {
        let mut headers = grpc_headers();
        headers.insert("te", HeaderValue::from_static("trailers"));
        Self { path: path.to_owned(), headers, body: frame(&[]) }
    }

    /// Reads a call from Terraform to its end.
    pub async fn receive(request: Request<RecvStream>) -> Result<Self, h2::Error> {
        let (head, mut stream) = request.into_parts();
        let body = read_to_end(&mut stream).await?;
        Ok(Self { path: head.uri.path().to_owned(), headers: head.headers, body })
    }

    /// The call's message, or `None` unless it has exactly one that is not compressed.
    pub fn message(&self) -> Option<Bytes> {
        unframe(&self.body)
    }

    /// Sends the call, and returns once the answer has begun.
    pub async fn send(&self, client: &SendRequest<Bytes>) -> Result<Response<RecvStream>, Fault> {
        let request = Request::post(format!("http://localhost{}", self.path)).body(());
        let mut request = request.map_err(|cause| Fault(cause.to_string()))?;
        *request.headers_mut() = self.headers.clone();
        let (response, mut stream) = client.clone().ready().await?.send_request(request, false)?;
        // A provider may refuse a call before it has read it, and then its answer says so.
        _ = stream.send_data(self.body.clone(), true);
        Ok(response.await?)
    }

    /// Sends the call, and returns the one message of its answer. It is `None` if the provider lacks the method.
    pub async fn fetch(&self, client: &SendRequest<Bytes>) -> Result<Option<Bytes>, Fault> {
        let (head, mut stream) = self.send(client).await?.into_parts();
        let has_body = !head.headers.contains_key(STATUS);
        let body = if has_body { read_to_end(&mut stream).await? } else { Bytes::new() };
        let trailers = if has_body { stream.trailers().await?.unwrap_or_default() } else { head.headers };
        match (trailers.get(STATUS).and_then(|status| status.to_str().ok()), unframe(&body)) {
            (Some(OK), Some(message)) => Ok(Some(message)),
            (Some(UNIMPLEMENTED), _) => Ok(None),
            _ => Err(Fault(format!("a provider did not answer {}", self.path))),
        }
    }
}

/// Answers a call with one message, or with `None` that there is no such method.
pub(super) fn answer(caller: &mut SendResponse<Bytes>, message: Option<&[u8]>) -> Result<(), h2::Error> {
    let mut response = Response::new(());
    *response.headers_mut() = grpc_headers();
    let mut stream = caller.send_response(response, false)?;
    if let Some(message) = message {
        stream.send_data(frame(message), false)?;
    }
    let mut trailers = HeaderMap::new();
    trailers.insert(STATUS, HeaderValue::from_static(if message.is_some() { OK } else { UNIMPLEMENTED }));
    stream.send_trailers(trailers)
}

/// Passes a provider's answer on as it comes. A caller that no longer listens is no fault.
pub(super) async fn pass_on(
    response: Response<RecvStream>,
    caller: &mut SendResponse<Bytes>,
) -> Result<(), Fault> {
    let (head, mut from) = response.into_parts();
    let is_whole = head.headers.contains_key(STATUS);
    let Ok(mut to) = caller.send_response(Response::from_parts(head, ()), is_whole) else { return Ok(()) };
    if is_whole {
        return Ok(());
    }
    while let Some(chunk) = next_chunk(&mut from).await? {
        if to.send_data(chunk, false).is_err() {
            return Ok(());
        }
    }
    let trailers = from.trailers().await?.ok_or_else(|| Fault::new("a provider's answer was cut short"))?;
    _ = to.send_trailers(trailers);
    Ok(())
}

/// Reads the next part of a body, and lets the sender go on.
pub(super) async fn next_chunk(stream: &mut RecvStream) -> Result<Option<Bytes>, h2::Error> {
    let Some(chunk) = stream.data().await.transpose()? else { return Ok(None) };
    stream.flow_control().release_capacity(chunk.len())?;
    Ok(Some(chunk))
}

async fn read_to_end(stream: &mut RecvStream) -> Result<Bytes, h2::Error> {
    let mut body = BytesMut::new();
    while let Some(chunk) = next_chunk(stream).await? {
        body.put(chunk);
    }
    Ok(body.freeze())
}

fn grpc_headers() -> HeaderMap {
    HeaderMap::from_iter([(http::header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"))])
}

/// A message as it travels: a byte that says it is not compressed, its length, and the message.
fn frame(message: &[u8]) -> Bytes {
    let mut framed = BytesMut::with_capacity(5 + message.len());
    framed.put_u8(0);
    framed.put_u32(u32::try_from(message.len()).unwrap_or(u32::MAX));
    framed.put_slice(message);
    framed.freeze()
}

/// The reverse of [`frame`], or `None` unless `body` is exactly one such message.
fn unframe(body: &Bytes) -> Option<Bytes> {
    let (&[0, a, b, c, d], message) = body.split_first_chunk::<5>()? else { return None };
    (u32::try_from(message.len()) == Ok(u32::from_be_bytes([a, b, c, d]))).then(|| body.slice(5..))
}

/// One field of a protobuf message.
pub(super) struct Field<'a> {
    pub number: usize,
    /// The field's value, without its length if it is a text or a message.
    pub value: &'a [u8],
    /// The whole field, as the message has it.
    pub bytes: &'a [u8],
}

/// The fields of a protobuf message, those of later versions of the protocol included. `None` if it is malformed.
pub(super) fn fields(message: &[u8]) -> Option<Vec<Field<'_>>> {
    let mut fields = Vec::new();
    let mut rest = message;
    while !rest.is_empty() {
        let start = rest;
        let key = prost::decode_length_delimiter(&mut rest).ok()?;
        let length = match key & 7 {
            0 => rest.iter().position(|byte| byte & 0x80 == 0)? + 1,
            1 => 8,
            2 => prost::decode_length_delimiter(&mut rest).ok()?,
            5 => 4,
            _ => return None,
        };
        let (value, after) = rest.split_at_checked(length)?;
        rest = after;
        fields.push(Field { number: key >> 3, value, bytes: &start[..start.len() - rest.len()] });
    }
    Some(fields)
}

/// The value of one field of a protobuf message.
pub(super) fn field(message: &[u8], number: usize) -> Option<&[u8]> {
    fields(message)?.iter().rfind(|field| field.number == number).map(|field| field.value)
}
