# The image of the operator, and by default of runs: terrace, OpenTofu, and git for module sources.
ARG TOFU_VERSION=1.11.5

FROM ghcr.io/opentofu/opentofu:${TOFU_VERSION}-minimal AS tofu

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo build --release --locked --bin terrace && cp target/release/terrace /terrace

# A release puts the programs of its archives in place of this stage, with `--build-context programs=DIR`.
FROM scratch AS programs
ARG TARGETARCH
COPY --from=build /terrace /${TARGETARCH}/terrace

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git openssh-client \
    && rm -rf /var/lib/apt/lists/*
COPY --from=tofu /usr/local/bin/tofu /usr/local/bin/tofu
ARG TARGETARCH
COPY --from=programs /${TARGETARCH}/terrace /usr/local/bin/terrace
USER 65532:65532
ENTRYPOINT ["terrace"]
