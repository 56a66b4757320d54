FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo build --locked --release --bin trel && cp target/release/trel /trel

FROM debian:bookworm-slim AS assemble
ARG TARGETARCH
ARG HELM_VERSION=4.2.0
RUN apt-get update \
    && apt-get install --yes --no-install-recommends binutils ca-certificates curl git openssh-client tini
WORKDIR /helm
RUN archive="helm-v${HELM_VERSION}-linux-${TARGETARCH}.tar.gz" \
    && curl --fail --silent --show-error --location --remote-name-all \
        "https://get.helm.sh/${archive}" "https://get.helm.sh/${archive}.sha256sum" \
    && sha256sum --check "${archive}.sha256sum" \
    && tar --extract --strip-components=1 --file "${archive}"
COPY --from=build /trel /trel
COPY image/assemble /assemble
RUN /assemble /image /trel /helm/helm && install -D -m 644 LICENSE /image/usr/share/doc/helm/LICENSE

FROM scratch
COPY --from=assemble /image /
ENV PATH=/usr/local/bin:/usr/bin
USER 65532:65532
# tini reaps the children of a git that ran out of time.
ENTRYPOINT ["tini", "--", "trel"]
CMD ["operator"]
