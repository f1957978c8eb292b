use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::json;
use usher_domain::{
    ErrorKind, limits,
    queues::{MoveStatus, MoveTask, QueueArn},
};
use usher_storage::queues::QueueStore;
use uuid::Uuid;

use crate::aws::{
    Caller,
    fault::{AwsResult, Code, Fault},
    parameters::required,
    wire::Number,
};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Handle {
    task_id: Uuid,
    source_arn: String,
}

fn handle_of(task_id: Uuid, source_arn: &str) -> String {
    BASE64_STANDARD.encode(json!(Handle { task_id, source_arn: source_arn.to_owned() }).to_string())
}

/// An ARN that is another tenant's is as unknown as one that names no queue.
async fn existing_queue(caller: &Caller<'_>, parameter: &str, arn: &str) -> AwsResult<QueueStore> {
    let unknown =
        || Code::ResourceNotFound.because(format!("the queue in {parameter} does not exist"));
    let arn = arn.parse::<QueueArn>().map_err(|error| error.at(parameter))?;
    let queue =
        caller.own_queue(arn.queue.as_str(), Some(arn.account.as_str())).map_err(|fault| {
            if fault.cause.kind == ErrorKind::MissingScope { fault } else { unknown() }
        })?;
    match queue.describe().await {
        Ok(_) => Ok(queue),
        Err(error) if error.kind == ErrorKind::QueueNotFound => Err(unknown()),
        Err(error) => Err(error.into()),
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Start {
    source_arn: Option<String>,
    destination_arn: Option<String>,
    max_number_of_messages_per_second: Option<Number>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Started {
    task_handle: String,
}

pub async fn start(caller: &Caller<'_>, input: Start) -> AwsResult<Started> {
    let source_arn = required("SourceArn", input.source_arn)?;
    let rate = input.max_number_of_messages_per_second;
    let rate = rate
        .map(|rate| rate.within("MaxNumberOfMessagesPerSecond", limits::sqs::MOVE_RATE))
        .transpose()?;
    let source = existing_queue(caller, "SourceArn", &source_arn).await?;
    let catalog = caller.tenant.queue_catalog().await?;
    if !catalog.iter().any(|entry| entry.dead_letter_target.as_ref() == Some(source.name())) {
        return Err(Fault::invalid("the source must be the dead-letter queue of another queue"));
    }
    let destination = match input.destination_arn.filter(|arn| !arn.is_empty()) {
        Some(arn) => Some(existing_queue(caller, "DestinationArn", &arn).await?.name().clone()),
        None => None,
    };
    if destination
        .as_ref()
        .is_some_and(|name| name == source.name() || name.is_fifo() != source.name().is_fifo())
    {
        return Err(Fault::invalid("the destination must be another queue of the source's type"));
    }
    let id = source.start_move_task(destination.as_ref(), rate).await?;
    caller.audit("start_move_task", json!({"queue": source.name()}));
    Ok(Started { task_handle: handle_of(id, &source_arn) })
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Cancel {
    task_handle: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Cancelled {
    approximate_number_of_messages_moved: u64,
}

pub async fn cancel(caller: &Caller<'_>, input: Cancel) -> AwsResult<Cancelled> {
    let json =
        BASE64_STANDARD.decode(required("TaskHandle", input.task_handle)?).unwrap_or_default();
    let Handle { task_id, source_arn } = serde_json::from_slice(&json)
        .map_err(|_| Fault::invalid("TaskHandle is not a task's handle"))?;
    let source = existing_queue(caller, "TaskHandle", &source_arn).await?;
    Ok(Cancelled { approximate_number_of_messages_moved: source.cancel_move_task(task_id).await? })
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct List {
    source_arn: Option<String>,
    max_results: Option<Number>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Listed {
    results: Vec<Shown>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Shown {
    #[serde(skip_serializing_if = "Option::is_none")]
    task_handle: Option<String>,
    status: MoveStatus,
    source_arn: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    destination_arn: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_number_of_messages_per_second: Option<u32>,
    approximate_number_of_messages_moved: u64,
    approximate_number_of_messages_to_move: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure_reason: Option<String>,
    started_timestamp: i64,
}

pub async fn list(caller: &Caller<'_>, input: List) -> AwsResult<Listed> {
    let source_arn = required("SourceArn", input.source_arn)?;
    let limit = input
        .max_results
        .unwrap_or(Number(1))
        .within("MaxResults", limits::sqs::MOVE_TASKS_LISTED)?;
    let tasks = existing_queue(caller, "SourceArn", &source_arn).await?.move_tasks().await?;
    let show = |task: MoveTask| Shown {
        task_handle: (task.status == MoveStatus::Running).then(|| handle_of(task.id, &source_arn)),
        status: task.status,
        source_arn: source_arn.clone(),
        destination_arn: task.destination.map(|name| caller.arn_of(&name)),
        max_number_of_messages_per_second: task.rate,
        approximate_number_of_messages_moved: task.moved,
        approximate_number_of_messages_to_move: task.to_move,
        failure_reason: task.failure.filter(|_| task.status == MoveStatus::Failed),
        started_timestamp: task.started_at,
    };
    Ok(Listed { results: tasks.into_iter().take(limit as usize).map(show).collect() })
}
