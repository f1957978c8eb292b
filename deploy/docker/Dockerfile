# From the repository's root: docker build --file deploy/docker/Dockerfile --tag usher .
FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package usher

FROM debian:bookworm-slim
# Redis is for the embedded store, and curl for health checks.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates curl redis-server \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --system --uid 10001 usher \
 && install --directory --owner usher --mode 700 /var/lib/usher
COPY --from=build /source/target/release/usher /usr/local/bin/usher
USER 10001
ENV USHER_LISTEN=0.0.0.0:9010 USHER_DATA_DIR=/var/lib/usher
VOLUME /var/lib/usher
EXPOSE 9010
HEALTHCHECK CMD ["curl", "--fail", "--silent", "http://127.0.0.1:9010/readyz"]
ENTRYPOINT ["usher"]
CMD ["serve"]
