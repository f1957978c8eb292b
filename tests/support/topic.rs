use super::{Client, Queue, Reply, Tenant, Value, json, text};

/// Its routes for messages and settings are shaped as a queue's are.
impl Tenant {
    pub async fn topic(&self, name: &str, attributes: Value) -> Queue {
        let request = json!({"topicName": name, "attributes": attributes});
        self.client.post("/api/v1/topics", request).await.expect(201);
        Queue { client: self.client.clone(), path: format!("/api/v1/topics/{name}") }
    }

    pub async fn try_subscribe(&self, topic: &str, queue: &str, mut settings: Value) -> Reply {
        (settings["topic"], settings["queueName"]) = (topic.into(), queue.into());
        self.client.post("/api/v1/subscriptions", settings).await
    }

    pub async fn subscribe(&self, topic: &str, queue: &str, settings: Value) -> Subscription {
        let id =
            text(&self.try_subscribe(topic, queue, settings).await.expect(201)["subscriptionId"]);
        Subscription {
            client: self.client.clone(),
            path: format!("/api/v1/subscriptions/{id}"),
            id,
        }
    }
}

pub struct Subscription {
    pub client: Client,
    pub id: String,
    pub path: String,
}

impl Subscription {
    pub async fn describe(&self) -> Value {
        self.client.get(&self.path).await.expect(200)
    }

    pub async fn exists(&self) -> bool {
        self.client.get(&self.path).await.status != 404
    }
}
