tools := justfile_directory() / ".tools"
export PATH := tools / "bin" + ":" + tools / "python/bin" + ":" + env("PATH") + ":/usr/sbin"

# List the recipes
default:
    @just --list --unsorted

# Build and start the server
run *args:
    scripts/run {{ args }}

# Run a demo shop behind nginx and a waiting room
demo *args:
    scripts/demo {{ args }}

# Run the Rust tests
test *args:
    scripts/test {{ args }}

# Run the tests that use real clients and a real browser
test-clients:
    scripts/tool store python old-boto3 node chromium nginx caddy traefik
    cargo build --locked --workspace
    pytest
    @# The same SQS tests again, through a boto3 that is old enough to speak the Query protocol.
    .tools/old-boto3/bin/pytest tests/clients/sqs

# Run the black-box tests on Valkey and on a three-shard Cluster
test-stores:
    TEST_STORE=valkey scripts/test --test black_box
    TEST_STORE=cluster scripts/test --test black_box -- --test-threads 4

# Run the history checker briefly under each fault
faults *args:
    scripts/test --test faults -- --test-threads 1 --nocapture {{ args }}

# Run it for longer, with over a million messages in all
soak:
    SOAK_ROUNDS=3 SOAK_MESSAGES=21000 just faults

# Run a primary, two replicas and three Sentinels on loopback
sentinel *port:
    scripts/topology sentinel {{ port }}

# Run three shards, each with two replicas, on loopback
cluster *port:
    scripts/topology cluster {{ port }}

# Run every formatter's check and every linter
lint:
    scripts/tool luacheck shellcheck python node
    cargo fmt --all --check
    cargo clippy --locked --workspace --all-targets -- -D warnings
    luacheck --quiet crates migrations
    shellcheck --external-sources scripts/* .ci/run
    ruff check
    ruff format --check
    npx eslint
    npx tsc

# Format the Rust and Python code
format:
    scripts/tool python
    cargo fmt --all
    ruff format

# Write openapi/usher.json again
openapi:
    cargo run --quiet --package usher -- openapi > openapi/usher.json.new
    mv openapi/usher.json.new openapi/usher.json

# Measure a release build on a fresh embedded store; `just bench --help` lists the workloads
bench *args="queues":
    scripts/tool store
    cargo build --locked --release --workspace
    target/release/usher-bench {{ args }}
