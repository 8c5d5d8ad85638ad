# The image of tombolo. With `--target aws`, that of tombolo-aws.
FROM rust:1.95-trixie AS source
WORKDIR /src
COPY . .

FROM source AS build
RUN cargo xtask dist --no-archive && strip target/guided/tombolo

FROM source AS build-aws
RUN cargo build --locked --profile dist --package tombolo-aws && strip target/dist/tombolo-aws

# The C library and root certificates, with no shell.
FROM gcr.io/distroless/cc-debian13:nonroot AS base
USER 65532:65532

FROM base AS aws
COPY --from=build-aws /src/target/dist/tombolo-aws /usr/local/bin/
ENTRYPOINT ["tombolo-aws"]

FROM base
COPY --from=build /src/target/guided/tombolo /usr/local/bin/
ENTRYPOINT ["tombolo"]
