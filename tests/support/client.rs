use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::{Server, Value};

#[derive(Clone)]
pub struct Client {
    pub address: String,
    pub headers: HeaderMap,
    http: reqwest::Client,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Client {
    pub fn new(address: &str) -> Self {
        let http = reqwest::Client::builder()
            .tls_certs_only([])
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(3 * super::PATIENCE);
        Self { address: address.into(), headers: HeaderMap::new(), http: http.build().unwrap() }
    }

    pub fn with(&self, name: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.insert(
            HeaderName::from_static(name),
            HeaderValue::from_bytes(value.as_bytes()).unwrap(),
        );
        client
    }

    /// The same credentials, sent to another server.
    pub fn via(&self, server: &Server) -> Self {
        Self { address: server.address(), ..self.clone() }
    }

    pub async fn try_send(
        &self,
        method: &str,
        path: &str,
        body: Vec<u8>,
    ) -> reqwest::Result<Reply> {
        let url = format!("http://{}{path}", self.address);
        let request = self.http.request(method.parse().unwrap(), url).headers(self.headers.clone());
        let response = request.body(body).send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Reply { status, headers, text: response.text().await? })
    }

    pub async fn send(&self, method: &str, path: &str, body: impl Into<Vec<u8>>) -> Reply {
        self.try_send(method, path, body.into()).await.unwrap()
    }

    /// `None` unless the server acknowledged the call.
    pub async fn try_post(&self, path: &str, body: Value) -> Option<Value> {
        let reply = self.try_send("POST", path, body.to_string().into()).await.ok()?;
        assert!(reply.status < 300 || reply.status == 503, "{reply:?}");
        (reply.status < 300).then(|| reply.json())
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "").await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, "").await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, body.to_string()).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Reply {
        self.send("PATCH", path, body.to_string()).await
    }
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or(Value::Null)
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{:.500}", self.text);
        self.json()
    }

    /// Returns the problem's detail.
    #[track_caller]
    pub fn expect_problem(&self, status: u16, code: &str) -> String {
        let problem = self.expect(status);
        assert_eq!(self.header("content-type"), "application/problem+json");
        assert_eq!(
            (&problem["code"], &problem["status"]),
            (&code.into(), &status.into()),
            "{problem}"
        );
        super::text(&problem["detail"])
    }
}
