//! A receipt names one delivery of one message. It is signed for its tenant and queue, so it
//! cannot be guessed, and a forged one is told apart from one whose message is already deleted.

use usher_domain::{Error, ErrorKind, Result, queues::Dialect};
use uuid::Uuid;

use super::{QueueStore, Token};
use crate::{
    format::{
        chunk::{ChunkId, split_address},
        layout::{Layout, layout, pack_all},
    },
    redis::{
        Value,
        reply::{Reply, unexpected},
    },
};

layout! {
    pub struct Receipt {
        pub generation: Token,
        pub id: Uuid,
        pub lease: Token,
    }
}

fn invalid() -> Error {
    ErrorKind::InvalidReceipt.because("this is not a receipt handle that this queue gave out")
}

impl Receipt {
    pub fn seal(&self, queue: &QueueStore) -> String {
        queue.shared().receipts.seal(&pack_all([self]), &context(queue))
    }

    pub fn open(handle: &str, queue: &QueueStore) -> Result<Self> {
        let claim = queue.shared().receipts.open(handle, &context(queue));
        claim.and_then(|claim| Self::unpack(&claim)).ok_or_else(invalid)
    }

    /// `timeout` is in milliseconds, and matters only to a change of visibility.
    pub fn presented(self, dialect: Dialect, timeout: u32) -> ReceiptRange {
        let (Self { generation, id, lease }, is_sqs) = (self, dialect == Dialect::Sqs);
        let (chunk, first) = split_address(id);
        ReceiptRange { generation, chunk, first, count: 1, lease, is_sqs, timeout }
    }
}

fn context(queue: &QueueStore) -> [&[u8]; 2] {
    [queue.tenant.id.as_str().as_bytes(), queue.name.as_str().as_bytes()]
}

layout! {
    /// Receipts that differ only in their ids, which are neighbours. A whole run is one of these.
    pub struct ReceiptRange {
        pub generation: Token,
        pub chunk: ChunkId,
        pub first: u8,
        pub count: u16,
        pub lease: Token,
        pub is_sqs: bool,
        pub timeout: u32,
    }
}

impl ReceiptRange {
    fn continues_with(&self, next: &Self) -> bool {
        u16::from(self.first) + self.count == u16::from(next.first)
            && *next == Self { first: next.first, count: next.count, ..*self }
    }
}

/// The receipts of one script, sorted so that it can treat neighbours together.
pub struct SortedReceipts {
    ranges: Vec<ReceiptRange>,
    /// Where each stood before.
    positions: Vec<usize>,
}

impl SortedReceipts {
    /// Each must be a range of one.
    pub fn of<'a>(receipts: impl IntoIterator<Item = &'a ReceiptRange>) -> Self {
        let mut receipts: Vec<_> = receipts.into_iter().enumerate().collect();
        // Stable, so that two for one message keep their order.
        receipts.sort_by_key(|(_, receipt)| (receipt.chunk, receipt.first));
        let mut ranges: Vec<ReceiptRange> = Vec::new();
        for (_, receipt) in &receipts {
            match ranges.last_mut() {
                Some(range) if range.continues_with(receipt) => range.count += 1,
                _ => ranges.push((*receipt).clone()),
            }
        }
        Self { ranges, positions: receipts.into_iter().map(|(position, _)| position).collect() }
    }

    pub fn argument(&self) -> Value {
        Value::Bytes(pack_all(&self.ranges).into())
    }

    /// An outcome for each, in the order in which they were given.
    pub fn outcomes(&self, refusals: Reply) -> Result<Vec<Outcome>> {
        let mut outcomes = vec![Outcome::default(); self.positions.len()];
        for (number, code) in refusals.rows(|[number, code]| Ok((number.int::<usize>()?, code)))? {
            let position = self.positions.get(number).ok_or_else(|| unexpected("a receipt"))?;
            outcomes[*position] = Outcome(code.int()?);
        }
        Ok(outcomes)
    }
}

/// Zero, or one of the refusals in `lua/lib/receipts.lua`.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Outcome(u8);

impl Outcome {
    pub fn result(self) -> Result<()> {
        Err(match self.0 {
            0 => return Ok(()),
            1 => invalid(),
            2 => ErrorKind::StaleReceipt
                .because("the receipt handle has expired: the message is no longer leased to it"),
            3 => ErrorKind::MessageNotFound.because("the message was deleted or is a dead letter"),
            4 => Error::invalid(
                "a message cannot stay hidden for more than 12 hours after a receive",
            ),
            _ => unexpected("an outcome"),
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn ranges_stand_for_exactly_the_receipts_and_refusals_find_their_owners() {
        let mut random = StdRng::seed_from_u64(1);
        for count in 0..200 {
            let receipt = |_| ReceiptRange {
                chunk: [random.random_range(0..2); 15],
                first: random.random_range(230..=255),
                count: 1,
                lease: [random.random_bool(0.1).into(); 8],
                ..ReceiptRange::default()
            };
            let receipts: Vec<_> = (0..count).map(receipt).collect();
            let sorted = SortedReceipts::of(&receipts);
            let spelled_out = sorted.ranges.iter().flat_map(|range| {
                (0..range.count as u8).map(|step| ReceiptRange {
                    first: range.first + step,
                    count: 1,
                    ..*range
                })
            });
            let spelled_out: Vec<_> = spelled_out.collect();
            assert_eq!(spelled_out.len(), receipts.len());

            let refused = spelled_out.iter().zip(0..).filter(|(receipt, _)| receipt.first % 3 == 0);
            let refusals = refused.flat_map(|(_, number)| [Value::Integer(number), 2.into()]);
            let outcomes = sorted.outcomes(Reply(Value::Array(refusals.collect()))).unwrap();
            for (position, receipt) in sorted.positions.iter().zip(spelled_out) {
                assert_eq!(receipts[*position], receipt);
                assert_eq!(outcomes[*position].result().is_err(), receipt.first % 3 == 0);
            }
        }
    }

    #[test]
    fn a_whole_run_in_any_order_is_one_range() {
        let receipt = |first| ReceiptRange { first, count: 1, ..ReceiptRange::default() };
        let receipts: Vec<_> = (0..=255).rev().map(receipt).collect();
        assert_eq!(
            SortedReceipts::of(&receipts).ranges,
            [ReceiptRange { count: 256, ..receipt(0) }]
        );
    }
}
