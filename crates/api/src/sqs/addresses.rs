//! Queue URLs and ARNs. The account in one is only compared with the caller's, never followed.

use actix_web::http::header;
use usher_domain::queues::{QueueArn, QueueName};
use usher_storage::queues::QueueStore;

use super::{
    Caller,
    fault::{Code, Fault, SqsResult},
};

pub fn no_such_queue() -> Fault {
    Code::QueueDoesNotExist.because("The specified queue does not exist.")
}

impl Caller<'_> {
    /// The queue in the `QueueUrl` parameter or, with none, in the request's path.
    pub fn queue(&self, url: Option<&str>) -> SqsResult<QueueStore> {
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

    pub fn own_queue(&self, name: &str, account: Option<&str>) -> SqsResult<QueueStore> {
        match name.parse() {
            Ok(name) if account.is_none_or(|account| account == self.tenant.id().as_str()) => {
                Ok(self.tenant.queue(name))
            }
            _ => Err(no_such_queue()),
        }
    }

    pub fn url_of(&self, name: &QueueName) -> String {
        let (request, account) = (&self.call.request, self.tenant.id());
        match &self.call.state.public_url {
            Some(base) => format!("{base}/{account}/{name}"),
            None => {
                // The signature covers this header, so it is what the caller itself connected to.
                let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
                format!("http://{}/{account}/{name}", host.unwrap_or_default())
            }
        }
    }

    pub fn arn_of(&self, name: &QueueName) -> String {
        let (region, account) = (self.call.region.clone(), self.tenant.id().clone());
        QueueArn { region, account, queue: name.clone() }.to_string()
    }
}

impl super::Call {
    pub fn is_on_queue_path(&self) -> bool {
        self.request.match_info().get("queueName").is_some()
    }
}
