//! An async client for Usher, on Tokio.
//!
//! ```no_run
//! use usher_client::{Client, Failure, Message};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::new("http://127.0.0.1:9010", &std::env::var("USHER_API_KEY")?)?;
//! let orders = client.queue("orders")?;
//!
//! let producer = orders.producer();
//! producer.send("1041").await?;
//!
//! async fn handle(message: Message) -> Result<(), Failure> {
//!     let order: u64 = message.body.parse().map_err(Failure::permanent)?;
//!     println!("order {order} is paid");
//!     Ok(())
//! }
//! orders.worker().concurrency(8).run(handle, tokio::signal::ctrl_c()).await?;
//! # Ok(())
//! # }
//! ```

mod client;
mod error;
mod message;
mod producer;
mod queue;
mod retry;
mod worker;

pub use reqwest::{Method, Url};

pub use self::{
    client::Client,
    error::{Error, Result},
    message::{Attribute, LastError, Message, NewMessage, Sent},
    producer::{BatchSender, Producer},
    queue::{Queue, Receive, Received},
    worker::{Failure, Worker},
};
