//! One run of a script, as it is put to a node.

use std::time::Duration;

use fred::{
    error::Error,
    types::{Key, Value},
};

use super::{COMMAND_TIMEOUT, Cause, Failure, link::Link};
use crate::redis::{reply::Reply, script::Script};

const WORD_OVERHEAD: u64 = 80;

pub struct Evaluation<'a> {
    pub(super) script: &'a Script,
    keys: Vec<Key>,
    args: Vec<Value>,
    pub(super) timeout: Duration,
    preface: Option<(&'static str, Vec<Value>)>,
}

impl<'a> Evaluation<'a> {
    pub fn new(script: &'a Script, keys: Vec<Key>, args: Vec<Value>) -> Self {
        Self { script, keys, args, timeout: COMMAND_TIMEOUT, preface: None }
    }

    pub fn with_more(mut self, args: Vec<Value>) -> Self {
        self.args.extend(args);
        self
    }

    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Runs a command just ahead of the script. Either both are run or neither is, but an error in
    /// the script does not undo the command.
    pub fn after(self, command: &'static str, args: Vec<Value>) -> Self {
        Self { preface: Some((command, args)), ..self }
    }

    pub(super) fn keys(&self) -> &[Key] {
        &self.keys
    }

    /// It decides which primary runs the script.
    pub(super) fn first_key(&self) -> Result<&Key, Failure> {
        self.keys
            .first()
            .ok_or_else(|| Failure::InDoubt(Cause::Rejected.because("a script has no key")))
    }

    /// About how much it could add to the store.
    pub(super) fn bytes(&self) -> u64 {
        let words = self.args.iter().chain(self.preface.iter().flat_map(|(_, words)| words));
        words.map(|word| word.as_bytes().map_or(0, <[u8]>::len) as u64 + WORD_OVERHEAD).sum()
    }

    pub(super) async fn send(&self, link: &Link) -> Result<Reply, Error> {
        let bundle = self.script.bundle();
        let with_source = || self.words(bundle.source.clone().into());
        if let Some(preface) = &self.preface {
            // An EVALSHA could fail with the first command already done.
            let commands = [preface.clone(), ("EVAL", with_source())];
            return Box::pin(link.transact(commands, self.timeout)).await;
        }
        match link.send("EVALSHA", self.words(bundle.sha1.clone().into()), self.timeout).await {
            // The script surely did not run, and EVAL caches it on the one node that needs it.
            Err(error) if error.details().starts_with("NOSCRIPT") => {
                link.send("EVAL", with_source(), self.timeout).await
            }
            result => result,
        }
    }

    fn words(&self, script: Value) -> Vec<Value> {
        let keys = self.keys.iter().map(|key| Value::Bytes(key.inner().clone()));
        let start = [script, (self.keys.len() as u32).into()];
        start.into_iter().chain(keys).chain(self.args.iter().cloned()).collect()
    }
}
