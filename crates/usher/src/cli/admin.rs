//! `usher tenant` and `usher key`.

use anyhow::Result;
use clap::Subcommand;
use serde_json::{Value, json};
use usher_client::{Client, Error, Method};

use super::{
    Assignments,
    connection::Connection,
    items,
    output::{Consent, Output},
};

/// A tenant is named by its id or its name.
#[derive(Subcommand)]
pub enum TenantCommand {
    /// Create a tenant, and print its first key
    Create {
        name: String,
        #[arg(long)]
        description: Option<String>,
    },
    /// List tenants
    List,
    /// Show a tenant's limits and usage
    Show { tenant: String },
    /// Change limits, such as maxQueues=50; null restores a default
    Limit {
        tenant: String,
        #[command(flatten)]
        limits: Assignments,
    },
    /// Refuse a tenant's keys, and keep its data
    Deactivate { tenant: String },
    /// Accept its keys again
    Activate { tenant: String },
    /// Delete a tenant with all its data
    Delete {
        tenant: String,
        #[command(flatten)]
        consent: Consent,
    },
}

/// With a tenant, these take the admin token. Without, they act on the tenant of `USHER_API_KEY`,
/// which needs the scope `keys`.
#[derive(Subcommand)]
pub enum KeyCommand {
    /// Create a key, and print it
    Create {
        tenant: Option<String>,
        #[arg(long)]
        name: Option<String>,
        /// Some of send, receive, manage, rooms, locks, read and keys [default: all but keys]
        #[arg(long, value_delimiter = ',', value_parser = trimmed)]
        scopes: Option<Vec<String>>,
        /// The only queues that it reaches: names, or globs such as 'orders-*' [default: all]
        #[arg(long, value_delimiter = ',', value_parser = trimmed)]
        queues: Option<Vec<String>>,
        /// The same for topics. A key with one of these lists reaches none of the other kind
        #[arg(long, value_delimiter = ',', value_parser = trimmed)]
        topics: Option<Vec<String>>,
        /// When it stops working, such as 2027-06-30T00:00:00Z [default: never]
        #[arg(long, value_name = "TIME")]
        expires_at: Option<String>,
    },
    /// List a tenant's keys
    List { tenant: Option<String> },
    /// Revoke a key
    #[command(allow_missing_positional = true)]
    Revoke {
        tenant: Option<String>,
        key_id: String,
        #[command(flatten)]
        consent: Consent,
    },
}

async fn all_tenants(client: &Client) -> Result<Vec<Value>, Error> {
    client.list(client.url("admin/tenants", &[]), "tenants", None).await
}

async fn id_of(client: &Client, wanted: &str) -> Result<String, Error> {
    let tenants = all_tenants(client).await?;
    let has_name = |tenant: &&Value| {
        tenant["name"].as_str().is_some_and(|name| name.to_lowercase() == wanted.to_lowercase())
    };
    let found = tenants
        .iter()
        .find(|tenant| tenant["tenantId"] == wanted)
        .or_else(|| tenants.iter().find(has_name));
    found.and_then(|tenant| tenant["tenantId"].as_str()).map(str::to_owned).ok_or_else(|| {
        Error::Refused {
            status: 404,
            code: "tenant_not_found".to_owned(),
            detail: format!("no tenant has the id or name '{wanted}'"),
        }
    })
}

fn print_new_key(mut created: Value, output: Output) -> Result<()> {
    if !output.json {
        created.as_object_mut().map(|fields| fields.remove("limits"));
        eprintln!("The key is shown only this once. Set USHER_API_KEY to apiKey to use it here.");
    }
    output.record(&created)
}

impl TenantCommand {
    pub async fn run(self, client: &Client, output: Output) -> Result<()> {
        let url_of = async |tenant: &str| {
            anyhow::Ok(client.url("admin/tenants/{}", &[&id_of(client, tenant).await?]))
        };
        let change = async |tenant: &str, changes| {
            output.record(&client.call(Method::PATCH, url_of(tenant).await?, &changes).await?)
        };
        match self {
            Self::Create { name, description } => {
                let request = json!({"name": name, "description": description});
                print_new_key(
                    client.post(client.url("admin/tenants", &[]), &request).await?,
                    output,
                )
            }
            Self::List => {
                let columns = [
                    ("ID", "/tenantId"),
                    ("NAME", "/name"),
                    ("ACTIVE", "/isActive"),
                    ("DESCRIPTION", "/description"),
                ];
                output.list(&all_tenants(client).await?, &columns)
            }
            Self::Show { tenant } => output.record(&client.get(url_of(&tenant).await?).await?),
            Self::Limit { tenant, limits } => {
                change(&tenant, json!({"limits": limits.object()})).await
            }
            Self::Deactivate { tenant } => change(&tenant, json!({"isActive": false})).await,
            Self::Activate { tenant } => change(&tenant, json!({"isActive": true})).await,
            Self::Delete { tenant, consent } => {
                let url = url_of(&tenant).await?;
                consent.obtain(&format!("Delete the tenant '{tenant}' with all its data?"))?;
                Ok(client.delete(url).await?)
            }
        }
    }
}

impl KeyCommand {
    pub async fn run(self, connection: &Connection, output: Output) -> Result<()> {
        let (Self::Create { tenant, .. } | Self::List { tenant } | Self::Revoke { tenant, .. }) =
            &self;
        let (client, path) = match tenant {
            Some(tenant) => {
                let client = connection.as_admin()?;
                let path = format!("admin/tenants/{}/keys", id_of(&client, tenant).await?);
                (client, path)
            }
            None => (connection.as_tenant()?, "api/v1/keys".to_owned()),
        };
        let keys = client.url(&path, &[]);
        match self {
            Self::Create { name, scopes, queues, topics, expires_at, .. } => {
                let request = json!({
                    "name": name, "scopes": scopes, "queues": queues, "topics": topics, "expiresAt": expires_at,
                });
                print_new_key(client.post(keys, &request).await?, output)
            }
            Self::List { .. } => {
                let columns = [
                    ("ID", "/keyId"),
                    ("NAME", "/name"),
                    ("SCOPES", "/scopes"),
                    ("ONLY QUEUES", "/queues"),
                    ("ONLY TOPICS", "/topics"),
                    ("CREATED", "/createdAt"),
                    ("EXPIRES", "/expiresAt"),
                ];
                output.list(&items(client.get(keys).await?, "keys"), &columns)
            }
            Self::Revoke { key_id, consent, .. } => {
                consent.obtain(&format!("Revoke the key {key_id}?"))?;
                Ok(client.delete(client.url(&(path + "/{}"), &[&key_id])).await?)
            }
        }
    }
}

fn trimmed(text: &str) -> Result<String, std::convert::Infallible> {
    Ok(text.trim().to_owned())
}
