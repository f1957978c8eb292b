//! `usher lock run`.

use std::process::Stdio;

use rustix::process::Signal;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::*;

fn lock_run(stack: &Stack, options: &[&str], script: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_usher"));
    command
        .args(["lock", "run", "nightly/보고서"])
        .args(options)
        .args(["--", "sh", "-c", script])
        .env("USHER_URL", format!("http://{}/", stack.server.address()))
        .env("USHER_API_KEY", text(&stack.tenant.created["apiKey"]))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    command
}

fn the_lock(stack: &Stack) -> Lock {
    Lock::named(&stack.tenant, "nightly%2F보고서")
}

/// Starts a script, and returns with the number on its first line.
async fn started(mut command: Command) -> (Child, u64) {
    let mut child = command.spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next_line().await.unwrap();
    (child, line.unwrap().parse().unwrap())
}

async fn exit_code(mut child: Child) -> Option<i32> {
    tokio::time::timeout(PATIENCE, child.wait()).await.unwrap().unwrap().code()
}

#[tokio::test]
async fn it_holds_the_lock_past_its_lease_and_passes_on_the_token_and_the_status() {
    let stack = Stack::start().await;
    let lock = the_lock(&stack);
    let (child, token) =
        started(lock_run(&stack, &["--lease", "3"], "echo $USHER_FENCING_TOKEN; sleep 5; exit 7"))
            .await;
    assert_eq!(
        exit_code(lock_run(&stack, &["--wait", "0"], "true").spawn().unwrap()).await,
        Some(75)
    );
    let next = lock_run(&stack, &[], "echo $USHER_FENCING_TOKEN").spawn().unwrap();
    sleep_ms(3500).await;
    assert_eq!(lock.client.get(&lock.path).await.json()["holders"][0]["fencingToken"], token);

    assert_eq!(exit_code(child).await, Some(7));
    let printed = next.wait_with_output().await.unwrap().stdout;
    assert!(String::from_utf8(printed).unwrap().trim().parse::<u64>().unwrap() > token);
    assert_eq!(lock.counts().await, [0, 0]);
}

#[tokio::test]
async fn it_forwards_signals() {
    let stack = Stack::start().await;
    for (script, expected) in
        [("sleep 60 & trap 'exit 9' TERM; echo 0; wait", 9), ("echo 0; exec sleep 60", 143)]
    {
        let (child, _) = started(lock_run(&stack, &[], script)).await;
        signal(child.id().unwrap(), Signal::TERM);
        assert_eq!(exit_code(child).await, Some(expected));
        assert_eq!(the_lock(&stack).counts().await, [0, 0]);
    }
}

#[tokio::test]
async fn when_renewal_fails_the_command_is_gone_before_the_next_holder_begins() {
    let stack = Stack::start().await;
    let second = stack.second_server().await;
    let stubborn = "trap '' TERM; sleep 60 & echo $!; wait";
    let (child, grandchild) = started(lock_run(&stack, &["--lease", "5"], stubborn)).await;
    signal(stack.server.pid(), Signal::STOP);
    the_lock(&stack).via(&second).wait_for().await;
    assert!(!is_running(grandchild as u32));
    assert_eq!(exit_code(child).await, Some(76));
}

#[tokio::test]
async fn a_forced_release_or_the_runners_death_stops_the_command() {
    let stack = Stack::start().await;
    let lock = the_lock(&stack);
    let (child, _) = started(lock_run(&stack, &["--lease", "4"], "echo 0; sleep 60")).await;
    lock.client.delete(&lock.path).await.expect(204);
    assert_eq!(exit_code(child).await, Some(76));

    let (mut child, grandchild) = started(lock_run(&stack, &[], "sleep 60 & echo $!; wait")).await;
    sleep_ms(100).await;
    child.kill().await.unwrap();
    eventually!(!is_running(grandchild as u32));
}

#[tokio::test]
async fn it_reports_a_wrong_key_or_address_without_running_anything() {
    let stack = Stack::start().await;
    let unused = Port::reserve();
    for (name, value, cause, status) in [
        ("USHER_API_KEY", "sk-wrong".to_owned(), "API key", 5),
        ("USHER_URL", format!("http://{}", unused.address()), "refused", 6),
    ] {
        let output = lock_run(&stack, &[], "echo ran").env(name, value).output().await.unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(status), 0));
        assert!(String::from_utf8(output.stderr).unwrap().contains(cause));
    }
}

#[tokio::test]
async fn the_lock_outlasts_a_signalled_commands_children_and_a_late_loss_is_reported() {
    let stack = Stack::start().await;
    let lock = the_lock(&stack);
    let script = "sh -c 'trap \"sleep 1; exit\" TERM; echo $$; while :; do sleep 0.1; done' 2>/dev/null; true";
    let (child, worker) = started(lock_run(&stack, &[], script)).await;
    signal(child.id().unwrap(), Signal::TERM);
    lock.release(&lock.acquire(json!({"waitSeconds": 60})).await).await;
    assert!(!is_running(worker as u32));

    let (child, _) = started(lock_run(&stack, &["--lease", "600"], "echo 0; sleep 2")).await;
    lock.client.delete(&lock.path).await.expect(204);
    assert_eq!(exit_code(child).await, Some(76));
}
