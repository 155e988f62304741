//! What the host remembers of one key's earlier plans, so that it neither repeats itself nor fights.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

/// The same write, undone this often in a row, is a fight.
const FIGHT_ROUNDS: u32 = 5;
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// A write that lasts this much longer than its pause ends the fight.
const PEACE: Duration = Duration::from_secs(10);
/// Plans dropped in a row before the reads that keep changing are overlooked.
const STALE_DROPS: u32 = 3;

#[derive(Debug, Default)]
pub struct Memory {
    /// For each effect of the last plan, a fingerprint of what came of it.
    results: HashMap<u64, u64>,
    /// For each child, the state in which it last needed no write.
    settled: HashMap<u64, u64>,
    /// By target and kind of write.
    rounds: HashMap<u64, Round>,
    stale_drops: u32,
    /// For each read, how many of those drops it had a part in.
    churning: HashMap<u64, u32>,
}

#[derive(Debug)]
struct Round {
    effect: u64,
    repeats: u32,
    at: Instant,
}

impl Round {
    fn pause(&self) -> Duration {
        let doublings = self.repeats.checked_sub(FIGHT_ROUNDS);
        doublings.map_or(Duration::ZERO, |doublings| Duration::from_secs(1 << doublings.min(10)).min(LONGEST_PAUSE))
    }
}

impl Memory {
    /// Forgets effects that are no longer asked for, and fights that are over.
    pub(super) fn begin(&mut self, effects: &HashSet<u64>, now: Instant) {
        self.results.retain(|effect, _| effects.contains(effect));
        self.settled.retain(|effect, _| effects.contains(effect));
        self.rounds.retain(|_, round| now < round.at + round.pause() + PEACE);
    }

    pub(super) fn result(&self, effect: u64) -> Option<u64> {
        self.results.get(&effect).copied()
    }

    pub(super) fn remember(&mut self, effect: u64, result: u64) {
        self.results.insert(effect, result);
    }

    pub(super) fn is_settled(&self, effect: u64, state: u64) -> bool {
        self.settled.get(&effect) == Some(&state)
    }

    pub(super) fn settle(&mut self, effect: u64, state: u64) {
        self.settled.insert(effect, state);
    }

    /// How long this write must wait, because someone keeps undoing it.
    pub(super) fn pause(&self, place: u64, effect: u64, now: Instant) -> Option<Duration> {
        let round = self.rounds.get(&place).filter(|round| round.effect == effect)?;
        (round.at + round.pause()).checked_duration_since(now).filter(|left| !left.is_zero())
    }

    pub(super) fn count_write(&mut self, place: u64, effect: u64, at: Instant) {
        let repeats =
            self.rounds.get(&place).filter(|round| round.effect == effect).map_or(0, |round| round.repeats + 1);
        self.rounds.insert(place, Round { effect, repeats, at });
    }

    /// Whether changes to these reads must stop the plan.
    pub(super) fn is_stale(&mut self, changed_reads: &[u64]) -> bool {
        let overlooks = self.stale_drops >= STALE_DROPS;
        let keeps_changing = |read| self.churning.get(read).is_some_and(|drops| *drops > 1);
        let stale = changed_reads.iter().any(|read| !(overlooks && keeps_changing(read)));
        if stale {
            self.stale_drops += 1;
            for read in changed_reads.iter().collect::<HashSet<_>>() {
                *self.churning.entry(*read).or_default() += 1;
            }
        }
        stale
    }

    pub(super) fn end_unstopped(&mut self) {
        self.stale_drops = 0;
        self.churning = HashMap::new();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_keeps_being_undone_waits_longer_each_time() {
        let (mut memory, mut now, mut pauses) = (Memory::default(), Instant::now(), Vec::new());
        for _ in 0..9 {
            let pause = memory.pause(1, 7, now).unwrap_or_default();
            pauses.push(pause.as_secs());
            now += pause;
            memory.begin(&HashSet::new(), now);
            memory.count_write(1, 7, now);
        }
        assert_eq!(pauses, [0, 0, 0, 0, 0, 0, 1, 2, 4]);
        assert_eq!(memory.pause(1, 8, now), None, "a different value is no part of the fight");
    }

    #[test]
    fn churn_is_overlooked_in_the_end_but_news_is_not() {
        let mut memory = Memory::default();
        assert_eq!([1, 1, 1, 1, 2].map(|read| memory.is_stale(&[read])), [true, true, true, false, true]);
    }

    #[test]
    fn a_read_that_changed_once_amid_churn_is_not_churn() {
        let mut memory = Memory::default();
        assert_eq!([1, 1, 2, 1, 2].map(|read| memory.is_stale(&[read, read])), [true, true, true, false, true]);
    }
}
