//! Routes each gRPC call to the function that answers it.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::{BoxFuture, FutureExt};
use tokio::sync::Notify;
use tonic::body::Body;
use tonic::codegen::{Service, http};
use tonic::server::{Grpc, UnaryService};
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;

use super::merger::{self, Merger};
use super::messages::Empty;

/// The gRPC service of the plugin.
#[derive(Clone)]
pub(super) struct PluginService {
    pub merger: Arc<Merger>,
    /// Notified when Terraform asks the plugin to end.
    pub shutdown: Arc<Notify>,
}

impl PluginService {
    /// Answers one gRPC call from Terraform.
    async fn answer(self, request: http::Request<Body>) -> http::Response<Body> {
        let Self { merger, shutdown } = self;
        let path = request.uri().path().to_owned();
        match path.strip_prefix("/tfplugin6.Provider/").unwrap_or(&path) {
            "GetProviderSchema" => unary(request, |Empty {}| merger::schemas()).await,
            "ValidateProviderConfig" => unary(request, merger::validate).await,
            "ConfigureProvider" => unary(request, move |arguments| merger.configure(arguments)).await,
            "ReadDataSource" => unary(request, move |arguments| merger.read(arguments)).await,
            // The schema says all that can be checked, and a read changes nothing that would need stopping.
            "ValidateDataResourceConfig" | "StopProvider" => unary(request, |Empty {}| Empty {}).await,
            "/plugin.GRPCController/Shutdown" => {
                shutdown.notify_one();
                unary(request, |Empty {}| Empty {}).await
            }
            _ => Status::unimplemented(path).into_http(),
        }
    }
}

impl Service<http::Request<Body>> for PluginService {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        self.clone().answer(request).map(Ok).boxed()
    }
}

/// Decodes the one message of `request`, and responds with what `answer` makes of it.
async fn unary<Q, A>(
    request: http::Request<Body>,
    answer: impl Fn(Q) -> A + Clone + Send + 'static,
) -> http::Response<Body>
where
    Q: prost::Message + Default + 'static,
    A: prost::Message + 'static,
{
    Grpc::new(ProstCodec::<A, Q>::default()).unary(Blocking(answer), request).await
}

/// A function that answers a call in a thread of its own, where it may wait for files and servers.
struct Blocking<F>(F);

impl<Q: Send + 'static, A: Send + 'static, F: Fn(Q) -> A + Clone + Send + 'static> UnaryService<Q>
    for Blocking<F>
{
    type Response = A;
    type Future = BoxFuture<'static, Result<Response<A>, Status>>;

    fn call(&mut self, request: Request<Q>) -> Self::Future {
        let answer = self.0.clone();
        let answered = tokio::task::spawn_blocking(move || Response::new(answer(request.into_inner())));
        answered.map(|outcome| outcome.map_err(|cause| Status::internal(cause.to_string()))).boxed()
    }
}
