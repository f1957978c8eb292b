use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use actix_web::HttpResponse;
use serde::{Deserialize, Serialize};
use usher_domain::{
    ErrorKind,
    limits::{self, MaxMessages},
    queues::{Delivery, Dialect, Message},
};
use usher_storage::queues::Receive;
use uuid::Uuid;

use super::receipts::visibility;
use crate::{
    auth::may,
    aws::{
        Call, Caller,
        fault::AwsResult,
        message_attributes::{self, WireAttributes, body_digest, digest, is_wanted},
        parameters::checked,
        wire::{Number, Protocol, writable_in_xml},
    },
};

const RETRY_DELAY: Duration = Duration::from_millis(100);
const THROTTLED_PAUSE: Duration = Duration::from_secs(1);
/// Stands in for the queue's own wait, which cannot be read while the store is away.
const WAIT_IN_OUTAGE: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ReceiveMessage {
    queue_url: Option<String>,
    max_number_of_messages: Option<Number>,
    visibility_timeout: Option<Number>,
    wait_time_seconds: Option<Number>,
    attribute_names: Option<Vec<String>>,
    message_system_attribute_names: Option<Vec<String>>,
    message_attribute_names: Option<Vec<String>>,
    receive_request_attempt_id: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Received {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    messages: Vec<WireMessage>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct WireMessage {
    message_id: Uuid,
    receipt_handle: String,
    #[serde(rename = "MD5OfBody")]
    body_digest: String,
    body: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    attributes: BTreeMap<&'static str, String>,
    #[serde(rename = "MD5OfMessageAttributes", skip_serializing_if = "Option::is_none")]
    attributes_digest: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    message_attributes: WireAttributes,
}

/// Never answers 503, which some consumers, Celery's among them, take as fatal. It tries again
/// for as long as it may wait, and then reports that there are no messages.
pub async fn receive_message(call: &Call) -> AwsResult<HttpResponse> {
    let input: ReceiveMessage = call.input.parameters()?;
    let mut receive = input.check()?;
    let (started, wait) = (Instant::now(), receive.wait);
    let messages = loop {
        match attempt(call, &input, &receive).await {
            Err(fault) if fault.cause.kind == ErrorKind::RateLimited => {
                // Answering at once would make a polling consumer spin.
                tokio::time::sleep(wait.unwrap_or_default().min(THROTTLED_PAUSE)).await;
                break Vec::new();
            }
            Err(fault) if fault.cause.kind.is_transient() => {}
            outcome => break outcome?,
        }
        if started.elapsed() >= wait.unwrap_or(WAIT_IN_OUTAGE)
            || call.state.store.draining().is_cancelled()
        {
            break Vec::new();
        }
        tokio::time::sleep(RETRY_DELAY).await;
        receive.wait = Some(wait.unwrap_or_default().saturating_sub(started.elapsed()));
    };
    call.reply(&Received { messages })
}

async fn attempt(
    call: &Call,
    input: &ReceiveMessage,
    receive: &Receive,
) -> AwsResult<Vec<WireMessage>> {
    let caller = call.caller::<may::Receive>().await?;
    let queue = caller.queue(input.queue_url.as_deref())?;
    let deliveries = call
        .state
        .keyring
        .deliver(&caller.grant, queue.receive(receive).await?, &call.request)
        .await?;
    Ok(deliveries.into_iter().map(|delivery| input.present(&caller, delivery)).collect())
}

impl ReceiveMessage {
    fn check(&self) -> AwsResult<Receive> {
        let count = self.max_number_of_messages.unwrap_or(Number(1));
        let count = count.within("MaxNumberOfMessages", 1..=limits::sqs::BATCH_ITEMS as u32)?;
        let wait = self
            .wait_time_seconds
            .map(|wait| wait.within("WaitTimeSeconds", limits::sqs::WAIT_SECONDS));
        Ok(Receive {
            max_messages: MaxMessages::new(count.into())?,
            visibility: self.visibility_timeout.map(visibility).transpose()?,
            wait: wait.transpose()?.map(|seconds| Duration::from_secs(seconds.into())),
            attempt_id: checked(
                "ReceiveRequestAttemptId",
                self.receive_request_attempt_id.clone(),
            )?,
            dialect: Dialect::Sqs,
        })
    }

    fn present(&self, caller: &Caller<'_>, delivery: Delivery) -> WireMessage {
        let Delivery { mut message, receipt_handle } = delivery;
        let filters = self.message_attribute_names.as_deref().unwrap_or_default();
        message.attributes.retain(|name| is_wanted(filters, name));
        let attributes = self.system_attributes(caller, &message);
        // The digest must be of the text that the client will see.
        let body = match caller.call.wire.protocol {
            Protocol::Query => writable_in_xml(&message.message_body),
            Protocol::Json | Protocol::QueryAsJson => message.message_body,
        };
        WireMessage {
            message_id: message.message_id,
            receipt_handle,
            body_digest: body_digest(&body),
            body,
            attributes,
            attributes_digest: digest(&message.attributes),
            message_attributes: message_attributes::to_wire(&message.attributes),
        }
    }

    fn system_attributes(
        &self,
        caller: &Caller<'_>,
        message: &Message,
    ) -> BTreeMap<&'static str, String> {
        let asked =
            || self.attribute_names.iter().chain(&self.message_system_attribute_names).flatten();
        if asked().next().is_none() {
            return BTreeMap::new();
        }
        let millis = |time: chrono::DateTime<chrono::Utc>| time.timestamp_millis().to_string();
        // SQS shows one on every FIFO message, and REST can send one without.
        let deduplication_id = message.sequence_number.map(|_| match &message.deduplication_id {
            Some(id) => id.to_string(),
            None => message.message_id.to_string(),
        });
        let all = [
            ("SenderId", Some(caller.tenant.id().to_string())),
            ("SentTimestamp", Some(millis(message.sent_at))),
            ("ApproximateFirstReceiveTimestamp", message.first_received_at.map(millis)),
            ("ApproximateReceiveCount", Some(message.receive_count.to_string())),
            ("SequenceNumber", message.sequence_number.map(|number| number.to_string())),
            ("MessageGroupId", message.group_id.as_ref().map(ToString::to_string)),
            ("MessageDeduplicationId", deduplication_id),
            ("AWSTraceHeader", message.aws_trace_header.as_ref().map(ToString::to_string)),
            (
                "DeadLetterQueueSourceArn",
                message.source_queue.as_ref().map(|name| caller.arn_of(name)),
            ),
        ];
        let wanted = all
            .into_iter()
            .filter(|(name, _)| asked().any(|asked| asked == name || asked == "All"));
        wanted.filter_map(|(name, value)| Some((name, value?))).collect()
    }
}
