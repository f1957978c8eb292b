//! A receipt names one delivery of one message. It is signed for its tenant and queue, so it
//! cannot be guessed, and a forged one is told apart from one whose message is already deleted.

use usher_domain::{Error, ErrorKind, Result, queues::Dialect};
use uuid::Uuid;

use super::{QueueStore, Token};
use crate::{
    format::{
        chunk::split_address,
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

/// Ends the handle of an encrypted message, which can be in any queue, so that what a consumer says of it
/// is encrypted too.
const OF_ENCRYPTED: u8 = 1;

impl Receipt {
    pub fn seal(&self, queue: &QueueStore, is_encrypted: bool) -> String {
        let mut claim = pack_all([self]);
        claim.extend(is_encrypted.then_some(OF_ENCRYPTED));
        queue.shared().receipts.seal(&claim, &context(queue))
    }

    /// Also whether its message is encrypted.
    pub fn open(handle: &str, queue: &QueueStore) -> Result<(Self, bool)> {
        let claim = queue.shared().receipts.open(handle, &context(queue)).ok_or_else(invalid)?;
        let mut rest = &claim[..];
        Ok((Self::take(&mut rest).ok_or_else(invalid)?, rest == [OF_ENCRYPTED]))
    }

    pub fn presented(self, dialect: Dialect, argument: u32) -> ReceiptRange {
        let (Self { generation, id, lease }, is_sqs) = (self, dialect == Dialect::Sqs);
        ReceiptRange { generation, first: id, count: 1, number: 0, lease, is_sqs, argument }
    }
}

fn context(queue: &QueueStore) -> [&[u8]; 2] {
    [queue.tenant.id.as_str().as_bytes(), queue.name.as_str().as_bytes()]
}

layout! {
    /// Receipts that differ only in their ids, which are neighbours. A whole run is one of these.
    pub struct ReceiptRange {
        pub generation: Token,
        pub first: Uuid,
        pub count: u16,
        /// How many receipts the ranges before it stand for.
        pub number: u16,
        pub lease: Token,
        pub is_sqs: bool,
        /// The new timeout in milliseconds, or the number of a failure, for the scripts that need one.
        pub argument: u32,
    }
}

impl ReceiptRange {
    fn continues_with(&self, next: &Self) -> bool {
        let ((chunk, first), (next_chunk, next_first)) =
            (split_address(self.first), split_address(next.first));
        (chunk, u16::from(first) + self.count) == (next_chunk, next_first.into())
            && (self.generation, self.lease) == (next.generation, next.lease)
            && (self.is_sqs, self.argument) == (next.is_sqs, next.argument)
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
        receipts.sort_by_key(|(_, receipt)| receipt.first);
        let mut ranges: Vec<ReceiptRange> = Vec::new();
        for ((_, receipt), number) in receipts.iter().zip(0..) {
            match ranges.last_mut() {
                Some(range) if range.continues_with(receipt) => range.count += 1,
                _ => ranges.push(ReceiptRange { number, ..**receipt }),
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
pub struct Outcome(pub u8);

pub const NO_ROOM: u8 = 5;
pub const NOT_REACHED: u8 = 6;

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
            NO_ROOM => ErrorKind::QuotaExceeded.because("the results are larger than the message"),
            _ => unexpected("an outcome"),
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;
    use crate::format::chunk::address;

    fn receipt(chunk: u8, index: u8, lease: u8) -> ReceiptRange {
        let id = address([chunk; 15], index);
        Receipt { id, lease: [lease; 8], ..Receipt::default() }.presented(Dialect::Rest, 0)
    }

    #[test]
    fn ranges_stand_for_exactly_the_receipts_and_refusals_find_their_owners() {
        let mut random = StdRng::seed_from_u64(1);
        for count in 0..200 {
            let any = |_| {
                let lease = random.random_bool(0.1).into();
                receipt(random.random_range(0..2), random.random_range(230..=255), lease)
            };
            let receipts: Vec<_> = (0..count).map(any).collect();
            let sorted = SortedReceipts::of(&receipts);
            let spelled_out = sorted.ranges.iter().flat_map(|range| {
                let (chunk, first) = split_address(range.first);
                let nth = move |step| receipt(chunk[0], first + step as u8, range.lease[0]);
                (0..range.count).map(move |step| (range.number + step, nth(step)))
            });
            let spelled_out: Vec<_> = spelled_out.collect();
            assert_eq!(spelled_out.len(), receipts.len());

            let is_refused = |receipt: &ReceiptRange| receipt.first.as_u128().is_multiple_of(3);
            let refused = spelled_out.iter().filter(|(_, receipt)| is_refused(receipt));
            let refusals = refused.flat_map(|(number, _)| [u32::from(*number).into(), 2.into()]);
            let outcomes = sorted.outcomes(Reply(Value::Array(refusals.collect()))).unwrap();
            for (position, (_, receipt)) in sorted.positions.iter().zip(spelled_out) {
                assert_eq!(receipts[*position], receipt);
                assert_eq!(outcomes[*position].result().is_err(), is_refused(&receipt));
            }
        }
    }

    #[test]
    fn a_whole_run_in_any_order_is_one_range() {
        let receipts: Vec<_> = (0..=255).rev().map(|index| receipt(1, index, 1)).collect();
        let whole = ReceiptRange { count: 256, ..receipt(1, 0, 1) };
        assert_eq!(SortedReceipts::of(&receipts).ranges, [whole]);
    }
}
