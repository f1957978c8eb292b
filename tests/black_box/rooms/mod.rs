mod admission;
mod back_end;
mod visitors;

use std::collections::BTreeMap;

use crate::support::*;

const SHOP: &str = "https://shop.example";

#[derive(Clone)]
struct Room {
    tenant: Tenant,
    name: &'static str,
}

impl Room {
    async fn with(tenant: &Tenant, settings: Value) -> Self {
        let room = Self { tenant: tenant.clone(), name: "sale" };
        room.put(settings).await;
        room
    }

    fn via(&self, server: &Server) -> Self {
        Self {
            tenant: Tenant { client: self.tenant.client.via(server), ..self.tenant.clone() },
            ..*self
        }
    }

    fn path(&self) -> String {
        format!("/api/v1/rooms/{}", self.name)
    }

    fn page(&self) -> String {
        format!("/waiting-room/{}?queue={}", self.tenant.id, self.name)
    }

    fn gate(&self) -> String {
        format!("/waiting-room/{}/gate/{}", self.tenant.id, self.name)
    }

    async fn put(&self, mut settings: Value) {
        settings["allowedOrigins"] = json!([SHOP, "https://www.shop.example"]);
        let reply = self.tenant.client.send("PUT", &self.path(), settings.to_string()).await;
        assert!(reply.status < 300, "{reply:?}");
    }

    async fn call(&self, method: &str, route: &str, query: String) -> Reply {
        self.tenant
            .client
            .send(method, &format!("/api/v1/queue{route}?queue={}&{query}", self.name), "")
            .await
    }

    async fn for_user(&self, method: &str, route: &str, user: impl ToString) -> Reply {
        self.call(method, route, format!("user_id={}", user.to_string())).await
    }

    async fn join(&self, user: impl ToString) -> Value {
        self.for_user("POST", "", user).await.expect(200)
    }

    async fn leave(&self, user: impl ToString) {
        self.for_user("DELETE", "", user).await.expect(204);
    }

    async fn standing(&self, user: impl ToString) -> Value {
        self.for_user("GET", "/rank", user).await.expect(200)
    }

    async fn rank(&self, user: impl ToString) -> i64 {
        self.standing(user).await["rank"].as_i64().unwrap()
    }

    async fn is_allowed(&self, user: impl ToString) -> bool {
        self.for_user("GET", "/allowed", user).await.expect(200)["allowed"] == true
    }

    async fn accepts(&self, user: &str, token: &str) -> bool {
        self.is_allowed(format!("{user}&token={token}")).await
    }

    async fn pass(&self, user: &str) -> String {
        text(&self.for_user("GET", "/touch", user).await.expect(200)["token"])
    }

    async fn allow(&self, count: u32) -> Value {
        let reply = self.call("POST", "/allow", format!("count={count}")).await.expect(200);
        assert_eq!(reply["requestCount"], count);
        reply["allowedCount"].clone()
    }

    /// Waiting and active.
    async fn counts(&self) -> [u64; 2] {
        let stats = &self.tenant.client.get(&self.path()).await.expect(200)["stats"];
        ["waiting", "active"].map(|name| stats[name].as_u64().unwrap())
    }
}

/// Keeps cookies, and follows redirects within the server.
struct Browser {
    client: Client,
    cookies: BTreeMap<String, String>,
}

impl Browser {
    fn new(server: &Server) -> Self {
        Self { client: server.anonymous(), cookies: BTreeMap::new() }
    }

    fn with(self, header: &'static str, value: &str) -> Self {
        Self { client: self.client.with(header, value), ..self }
    }

    async fn open(&mut self, path: &str) -> Reply {
        let mut path = path.to_owned();
        for _ in 0..4 {
            let cookies: Vec<_> =
                self.cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
            let reply = self
                .client
                .with("cookie", &format!("이름=값; {}", cookies.join("; ")))
                .get(&path)
                .await;
            for cookie in reply.headers.get_all("set-cookie") {
                let (name, value) =
                    cookie.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap();
                self.cookies.insert(name.into(), value.into());
            }
            if reply.status != 302 || !reply.header("location").starts_with('/') {
                return reply;
            }
            path = reply.header("location").to_owned();
        }
        panic!("the redirects go round");
    }

    async fn poll(&mut self, path: &str) -> Value {
        let as_browser = self.client.clone();
        self.client = as_browser.with("accept", "application/json, text/plain, */*");
        let status = self.open(path).await.json();
        self.client = as_browser;
        status
    }
}
