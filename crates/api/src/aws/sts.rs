//! STS's `GetCallerIdentity`, by which tools learn their account id.

use actix_web::HttpResponse;
use serde::{Serialize, de::IgnoredAny};
use usher_domain::tenants::{KeyId, TenantId};

use super::{Call, Caller, fault::AwsResult, operations};

pub async fn dispatch(call: &Call) -> AwsResult<HttpResponse> {
    operations! { call to "sts":
        "GetCallerIdentity": Identify, get_caller_identity;
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Identity {
    account: TenantId,
    arn: String,
    user_id: KeyId,
}

async fn get_caller_identity(caller: &Caller<'_>, _: IgnoredAny) -> AwsResult<Identity> {
    let (account, user_id) = (caller.tenant.id().clone(), caller.call.key_id.clone());
    Ok(Identity { account, arn: caller.principal(), user_id })
}
