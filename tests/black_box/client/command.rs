use std::process::Stdio;

use rustix::process::Signal;
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
    time::timeout,
};

use super::*;

struct Work(Child, Lines<BufReader<ChildStdout>>);

impl Work {
    fn start(stack: &Stack, words: &[&str]) -> Self {
        let mut child = Command::new(env!("CARGO_BIN_EXE_usher"))
            .args(["work", "orders"])
            .args(words)
            .env("USHER_URL", format!("http://{}", stack.server.address()))
            .env("USHER_API_KEY", text(&stack.tenant.created["apiKey"]))
            .envs([("USHER_ATTRIBUTE_inherited", "stale"), ("TRACEPARENT", "stale")])
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self(child, lines)
    }

    async fn next_line(&mut self) -> String {
        timeout(PATIENCE, self.1.next_line()).await.unwrap().unwrap().unwrap()
    }

    fn signal(&self, kind: Signal) {
        signal(self.0.id().unwrap(), kind);
    }

    async fn exit_code(mut self) -> Option<i32> {
        timeout(PATIENCE, self.0.wait()).await.unwrap().unwrap().code()
    }
}

#[tokio::test]
async fn a_command_gets_the_message_and_its_status_and_errors_decide_what_becomes_of_it() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders", json!({"maxReceiveCount": 2})).await;
    let script = r#"body=$(head -c 20); case $body in
        noisy) seq 5000 >&2; exit 1;;
        bad) echo "no use, try $USHER_RECEIVE_COUNT" >&2; exit 65;;
        quiet) exit 3;;
        *) echo "$body|$USHER_MESSAGE_ID|$USHER_ATTRIBUTE_order_id|$USHER_ATTRIBUTE_inherited$TRACEPARENT";;
    esac"#;
    let mut work = Work::start(&stack, &["--no-retry-on", "65", "--", "sh", "-c", script]);
    let id = queue
        .send_with(json!({"messageBody": "주문 $(id)", "attributes": {"order-id": "`id`"}}))
        .await;
    assert_eq!(work.next_line().await, format!("주문 $(id)|{id}|`id`|"));

    let unread = "x".repeat(500_000);
    queue
        .send_all(["noisy", "bad", "quiet", &unread].map(|body| json!({"messageBody": body})))
        .await;
    eventually!(queue.counts().await == [0, 0, 0, 3]);
    let [bad, noisy, quiet] = reasons(&queue.peek("dead").await).try_into().unwrap();
    assert_eq!([bad.1, quiet.1], ["no use, try 1", "the command ended with exit status: 3"]);
    assert!(noisy.1.len() == 4096 && noisy.1.ends_with("4999\n5000"), "{}", noisy.1);
}

#[tokio::test]
async fn a_killed_workers_command_dies_too_and_its_message_goes_to_the_next() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders", json!({"visibilityTimeoutSeconds": 600})).await;
    queue.send("x").await;
    let mut work =
        Work::start(&stack, &["--lease", "2", "--", "sh", "-c", "sleep 600 & echo $!; wait"]);
    let pid = work.next_line().await.parse().unwrap();
    work.signal(Signal::KILL);
    let again = queue.receive_one().await;
    assert_eq!(again["lastError"]["reason"], "the visibility timeout ended");
    eventually!(!is_running(pid));
}

#[tokio::test]
async fn one_signal_lets_commands_finish_and_a_second_kills_them() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders", json!({"maxReceiveCount": 1})).await;
    queue.fill(3).await;
    let script = "trap 'kill $!; exit 0' USR1; sleep 600 & echo $$; wait";
    let mut work =
        Work::start(&stack, &["--concurrency", "2", "--prefetch", "1", "--", "sh", "-c", script]);
    let pids = [work.next_line().await, work.next_line().await];
    work.signal(Signal::TERM);
    eventually!(queue.counts().await == [1, 0, 2, 0]);
    signal(pids[0].parse().unwrap(), Signal::USR1);
    eventually!(queue.counts().await == [1, 0, 1, 0]);
    work.signal(Signal::TERM);
    assert_eq!(work.exit_code().await, Some(0));
    assert_eq!(queue.counts().await, [1, 0, 0, 1]);
    assert_mentions(&reasons(&queue.peek("dead").await)[0].1, &["SIGKILL"]);
}

#[tokio::test]
async fn a_command_that_cannot_be_run_costs_no_message_a_delivery() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders", json!({"maxReceiveCount": 1})).await;
    queue.fill(5).await;
    let work = Work::start(&stack, &["--concurrency", "3", "--", "no-such-program"]);
    assert_eq!(work.exit_code().await, Some(127));
    assert_eq!(queue.counts().await, [5, 0, 0, 0]);
}

#[tokio::test]
async fn nor_does_an_output_that_nobody_reads_any_more() {
    let stack = Stack::start().await;
    let queue = stack.queue("orders", json!({"maxReceiveCount": 1})).await;
    let Work(mut child, output) = Work::start(&stack, &["--", "cat"]);
    drop(output);
    queue.fill(5).await;
    assert_eq!(timeout(PATIENCE, child.wait()).await.unwrap().unwrap().code(), Some(141));
    assert_eq!(queue.counts().await, [5, 0, 0, 0]);
}
