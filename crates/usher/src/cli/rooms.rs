//! `usher room`.

use anyhow::Result;
use clap::Subcommand;
use serde_json::Value;
use usher_client::{Client, Method};
use usher_domain::rooms::RoomName;

use super::{
    Assignments,
    output::{Consent, Output},
};

#[derive(Subcommand)]
pub enum RoomCommand {
    /// Create a room or change it, with settings such as maxActive=500 or mode=paused
    Set {
        room: RoomName,
        #[command(flatten)]
        settings: Assignments,
    },
    /// List rooms with their counts
    List { pattern: Option<String> },
    /// Show a room's settings and counts
    Show { room: RoomName },
    /// Admit visitors now, whatever the rate
    Allow { room: RoomName, count: u32 },
    /// Empty a room's line and end its sessions
    Reset {
        room: RoomName,
        #[command(flatten)]
        consent: Consent,
    },
    /// Delete a room
    Delete {
        room: RoomName,
        #[command(flatten)]
        consent: Consent,
    },
}

impl RoomCommand {
    pub async fn run(self, client: &Client, output: Output) -> Result<()> {
        let url = |room: &RoomName| client.url("api/v1/rooms/{}", &[room.as_str()]);
        match self {
            Self::Set { room, settings } => {
                let mut settings = settings.object();
                if let Some(Value::String(list)) = settings.get("allowedOrigins").cloned() {
                    settings["allowedOrigins"] = list.split(',').collect();
                }
                output.record(&match client.call(Method::PATCH, url(&room), &settings).await {
                    Err(failure) if failure.is("room_not_found") => {
                        client.call(Method::PUT, url(&room), &settings).await
                    }
                    changed => changed,
                }?)
            }
            Self::List { pattern } => {
                let columns = [
                    ("NAME", "/name"),
                    ("MODE", "/mode"),
                    ("WAITING", "/stats/waiting"),
                    ("ACTIVE", "/stats/active"),
                    ("ADMITTED LAST MINUTE", "/stats/admittedLastMinute"),
                ];
                output.list(
                    &client
                        .list(client.url("api/v1/rooms", &[]), "rooms", pattern.as_deref())
                        .await?,
                    &columns,
                )
            }
            Self::Show { room } => output.record(&client.get(url(&room)).await?),
            Self::Allow { room, count } => {
                // The call below takes a missing room for an empty one.
                client.get(client.url("api/v1/rooms/{}", &[room.as_str()])).await?;
                let mut url = client.url("api/v1/queue/allow", &[]);
                url.query_pairs_mut()
                    .append_pair("queue", room.as_str())
                    .append_pair("count", &count.to_string());
                output.record(&client.post(url, &Value::Null).await?)
            }
            Self::Reset { room, consent } => {
                consent.obtain(&format!("Empty the line of '{room}' and end its sessions?"))?;
                Ok(client
                    .post(client.url("api/v1/rooms/{}/reset", &[room.as_str()]), &Value::Null)
                    .await
                    .map(drop)?)
            }
            Self::Delete { room, consent } => {
                consent.obtain(&format!(
                    "Delete the room '{room}'? A gate that names it stays closed."
                ))?;
                Ok(client.delete(url(&room)).await?)
            }
        }
    }
}
