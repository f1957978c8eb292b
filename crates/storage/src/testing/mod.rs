//! A real store for tests of the scripts, with no reaper and a clock that the test moves. It spills
//! to a folder, or to `TEST_SPILL_URL`.

use std::{collections::BTreeSet, fs, path::PathBuf, time::Duration};

use serde_json::{Value, json};
use tempfile::TempDir;
use usher_domain::{
    limits::{MIB, MaxMessages, VisibilitySeconds},
    queues::{Delivery, Dialect, MessageState, NewMessage, QueueSettings, QueueStats, Timing},
    tenants::NewKey,
};
use uuid::Uuid;

use crate::{
    Durability, Secret, SpillSettings, SpillUrl, Store, TenantStore,
    embedded::{EmbeddedStore, Running},
    format::bookkeeping::Counts,
    queues::{Peek, QueueStore, Receive},
    redis::{reply::Reply, script::script},
    tenants::KeyRecord,
};

pub const START: u64 = 1_800_000_000_000;

pub struct TestStore {
    pub tenant: TenantStore,
    _process: Running,
    files: (EmbeddedStore, TempDir),
}

impl TestStore {
    pub async fn start() -> Self {
        let (dir, secret) = (TempDir::new().unwrap(), Secret::new("a secret"));
        let embedded = EmbeddedStore::lock(dir.path(), 256 * MIB as u64).await.unwrap();
        let process = embedded.start(true).await.unwrap();
        let endpoint = crate::Endpoint::unix(&dir.path().join("redis.sock"));
        let store = Store::new(&endpoint, Durability::Relaxed, &secret);
        store.connect(false).await.unwrap();
        store.redis().set_gate(None);
        store.redis().call("CONFIG", &["SET", "appendonly", "no"]).await.unwrap();
        store.redis().call("HSET", &["clocks", "now", &START.to_string()]).await.unwrap();

        let url = match std::env::var("TEST_SPILL_URL") {
            Ok(url) => SpillUrl::parse(&url).unwrap(),
            Err(_) => SpillUrl::of_folder(dir.path(), "spill").unwrap(),
        };
        store
            .open_spill(Some(SpillSettings { url, capacity: 1 << 30, store_disk: None }))
            .await
            .unwrap();

        let (id, rights) =
            ("USHRAAAAAAAAAAAAAAAA".parse().unwrap(), NewKey::default().rights().unwrap());
        let key = KeyRecord { id, name: None, rights, secret_hash: String::new() };
        let new = serde_json::from_value(json!({"name": "team"})).unwrap();
        let id = store.create_tenant(new, &key).await.unwrap().tenant_id;
        Self { tenant: store.tenant(id), _process: process, files: (embedded, dir) }
    }

    pub async fn call(&self, command: &'static str, args: &[&str]) -> Reply {
        Box::pin(self.tenant.store.redis().call(command, args)).await.unwrap()
    }

    pub async fn pass_seconds(&self, seconds: u64) {
        self.call("HINCRBY", &["clocks", "now", &(seconds * 1000).to_string()]).await;
    }

    pub async fn skew_clock_of(&self, queue: &QueueStore, seconds: i64) {
        self.call("HSET", &["clocks", &self.key(queue, "meta"), &(seconds * 1000).to_string()])
            .await;
    }

    pub fn key(&self, queue: &QueueStore, part: &str) -> String {
        queue.key(part)
    }

    /// The last words of the queue's keys that exist.
    pub async fn keys_of(&self, queue: &QueueStore) -> BTreeSet<String> {
        let keys = self.call("KEYS", &[&self.key(queue, "*")]).await;
        let last_word = |key: String| key.rsplit(':').next().unwrap().to_owned();
        keys.rows(|[key]| key.parse().map(last_word)).unwrap().into_iter().collect()
    }

    pub fn spill_folder(&self) -> PathBuf {
        fs::read_dir(self.files.1.path().join("spill")).unwrap().next().unwrap().unwrap().path()
    }

    /// Every file in the spill store but its mark.
    pub fn objects(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.spill_folder()).unwrap().map(|file| file.unwrap().path());
        files.filter(|file| !file.ends_with("owner")).collect()
    }

    /// What the tenant's usage holds for messages and their indexes.
    pub async fn stored_bytes(&self) -> u64 {
        let mut bytes = 0;
        for key in
            self.call("KEYS", &["*:usage"]).await.rows(|[key]| key.parse::<String>()).unwrap()
        {
            let share = self.call("HGET", &[&key, "bytes"]).await.present();
            bytes += share.map_or(0, |share| share.int::<u64>().unwrap());
        }
        bytes
    }

    pub async fn index_bytes(&self, queue: &QueueStore) -> u64 {
        let counts = self.call("HGET", &[&self.key(queue, "meta"), "counts"]).await;
        counts.unpack::<Counts>().unwrap().index_bytes
    }

    pub async fn queue(&self, name: &str, attributes: Value) -> QueueStore {
        let queue = self.tenant.queue(name.parse().unwrap());
        let mut settings = QueueSettings::defaults_for(queue.name());
        let changes = serde_json::from_value(attributes).unwrap();
        settings.attributes.apply(queue.name(), &changes).unwrap();
        queue.create(&settings).await.unwrap();
        queue
    }

    /// Lets time pass and does the reaper's work, for long enough that it has none left.
    pub async fn settle(&self, queues: &[&QueueStore]) {
        for _ in 0..5 {
            for queue in queues {
                queue.reap().await;
            }
            self.pass_seconds(6).await;
        }
    }
}

pub fn message(body: &str) -> NewMessage {
    NewMessage {
        body: body.to_owned(),
        attributes: Default::default(),
        timing: Timing::QueueDefault,
        group_id: None,
        deduplication_id: None,
        traceparent: None,
        aws_trace_header: None,
    }
}

pub fn seconds(count: u64) -> VisibilitySeconds {
    VisibilitySeconds::new(count as i64).unwrap()
}

pub fn receive_of(count: usize, timeout: u64, dialect: Dialect) -> Receive {
    Receive {
        max_messages: MaxMessages::new(count as i64).unwrap(),
        visibility: Some(seconds(timeout)),
        wait: Some(Duration::ZERO),
        attempt_id: None,
        dialect,
    }
}

pub fn ready_page(limit: MaxMessages, cursor: Option<&str>) -> Peek<'_> {
    Peek { state: MessageState::Ready, limit, cursor, contains: None }
}

impl QueueStore {
    pub(crate) async fn send_all(&self, messages: &[NewMessage]) -> Vec<Uuid> {
        let sent = self.send(messages).await.unwrap();
        sent.into_iter().map(|sent| sent.unwrap().message_id).collect()
    }

    pub(crate) async fn take(&self, count: usize, timeout: u64) -> Vec<Delivery> {
        self.receive(&receive_of(count, timeout, Dialect::Rest)).await.unwrap().deliver()
    }

    /// Ready, delayed, in flight and dead.
    pub(crate) async fn counts(&self) -> [u64; 4] {
        let QueueStats { ready, delayed, in_flight, dead, .. } =
            self.describe().await.unwrap().stats;
        [ready, delayed, in_flight, dead]
    }

    /// The ids and bodies of every page.
    pub(crate) async fn peek_all(&self, state: MessageState, page: i64) -> Vec<(Uuid, String)> {
        self.search_all(state, page, None).await
    }

    pub(crate) async fn search_all(
        &self,
        state: MessageState,
        page: i64,
        text: Option<&str>,
    ) -> Vec<(Uuid, String)> {
        let (limit, contains) =
            (MaxMessages::new(page).unwrap(), text.map(|text| text.parse().unwrap()));
        let (mut all, mut cursor) = (Vec::new(), None);
        loop {
            let peek =
                Peek { state, limit, cursor: cursor.as_deref(), contains: contains.as_ref() };
            let page = self.peek(peek).await.unwrap();
            assert!(page.messages.len() <= limit.get() as usize);
            all.extend(page.messages.into_iter().map(|one| (one.message_id, one.message_body)));
            cursor = page.next_cursor;
            if cursor.is_none() {
                return all;
            }
        }
    }

    /// One visit of the reaper, with all the chores that it finds.
    pub(crate) async fn reap(&self) {
        let chores = self.tend().await.unwrap();
        for target in chores.lanes {
            self.carry_to(target).await.unwrap();
        }
        crate::if_found(self.compact(&chores.sparse_chunks).await).unwrap();
        self.remove_objects(&chores.unwanted_objects).await.unwrap();
        for id in chores.sparse_objects {
            self.rewrite_object(id).await.unwrap();
        }
        if chores.needs_a_page {
            self.page_in().await.unwrap();
        }
    }

    /// Pages in until a receive of this many would not come up short.
    pub(crate) async fn have_at_hand(&self, count: u32) {
        let is_short = async || self.run(script!("at_hand.lua"), vec![count.into()]).await?.flag();
        while is_short().await.unwrap() {
            self.page_in().await.unwrap();
        }
    }
}
