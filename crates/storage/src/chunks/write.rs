//! Brings new chunks to a script.

use usher_domain::{Result, limits::KIB};

use crate::{
    format::{chunk::Chunk, layout::pack_all},
    queues::QueueStore,
    redis::{
        Value,
        connection::Evaluation,
        reply::{Reply, Token, binary, unexpected},
        script::Script,
    },
};

/// Above this, a transaction costs less than passing the chunks through Lua.
const MOST_ARGUMENT_BYTES: usize = 48 * KIB;

/// New chunks as scripts take them: their manifests in one argument, and the id and bytes of each.
pub fn as_arguments(chunks: &[Chunk]) -> Result<(Value, Vec<Value>)> {
    let manifests: Option<Vec<_>> = chunks.iter().map(Chunk::manifest).collect();
    let manifests = pack_all(&manifests.ok_or_else(|| unexpected("a whole chunk"))?);
    let fields = chunks.iter().flat_map(|chunk| [binary(&chunk.id), chunk.bytes.clone().into()]);
    Ok((Value::Bytes(manifests.into()), fields.collect()))
}

impl QueueStore {
    /// Runs a script that takes its arguments as `queues/lua/lib/incoming.lua` does, on that many keys.
    pub(crate) async fn store_chunks(
        &self,
        (script, keys): (&Script, usize),
        revision: Token,
        chunks: &[Chunk],
        own_args: [Vec<u8>; 2],
    ) -> Result<Reply> {
        let (manifests, fields) = as_arguments(chunks)?;
        let mut args = vec![binary(&revision), manifests];
        args.extend(own_args.map(|arg| Value::Bytes(arg.into())));
        let evaluation = Evaluation::new(script, self.keys().take(keys).collect(), args);
        // A full store refuses a transaction. And the chunks that go to a script which it does not
        // refuse may be here already, so that they must not be written or removed unasked.
        let bytes: usize = chunks.iter().map(|chunk| chunk.bytes.len()).sum();
        let evaluation = if bytes > MOST_ARGUMENT_BYTES && script.may_grow() {
            evaluation
                .after("HSET", [self.key("chunks").into()].into_iter().chain(fields).collect())
        } else {
            evaluation.with_more(fields)
        };
        // First, because a consumer may be woken before the script's reply is back.
        chunks.iter().for_each(|chunk| self.chunk_cache().insert(chunk));
        self.evaluate(evaluation).await
    }
}
