//! Queue URLs and ARNs. The account in one is only compared with the caller's, never followed.

use usher_domain::queues::{QueueArn, QueueName};
use usher_storage::queues::QueueStore;

use crate::aws::{
    Call, Caller,
    fault::{AwsResult, Code, Fault},
};
use crate::http::Peer;

impl Caller<'_> {
    /// The queue in the `QueueUrl` parameter or, with none, in the request's path.
    pub fn queue(&self, url: Option<&str>) -> AwsResult<QueueStore> {
        let request = &self.call.request;
        let url = match url {
            Some(url) if !url.is_empty() => url,
            _ if self.call.is_on_queue_path() => request.path(),
            _ => return Err(Fault::missing("QueueUrl")),
        };
        let path = match url.split_once("://") {
            None => url,
            Some((_, rest)) => match rest.trim_end_matches('/').split_once('/') {
                Some((_host, path)) => path,
                None => return Err(Code::InvalidAddress.because(format!("{url} names no queue"))),
            },
        };
        let mut segments = path.trim_matches('/').rsplit('/');
        self.own_queue(segments.next().unwrap_or_default(), segments.next())
    }

    pub fn own_queue(&self, name: &str, account: Option<&str>) -> AwsResult<QueueStore> {
        match name.parse() {
            Ok(name) if account.is_none_or(|account| account == self.tenant.id().as_str()) => {
                Ok(self.tenant.queue_in_reach(name)?)
            }
            _ => Err(Code::QueueDoesNotExist.because("it is no queue of this tenant")),
        }
    }

    pub fn url_of(&self, name: &QueueName) -> String {
        let base = Peer::of(&self.call.request, &self.call.state).server_url();
        format!("{base}/{}/{name}", self.tenant.id())
    }

    pub fn arn_of(&self, name: &QueueName) -> String {
        let (region, account) = (self.call.region.clone(), self.tenant.id().clone());
        QueueArn { region, account, queue: name.clone() }.to_string()
    }
}

impl Call {
    pub fn is_on_queue_path(&self) -> bool {
        self.request.match_info().get("queueName").is_some()
    }
}
