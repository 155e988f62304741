//! The call's time, and times as Kubernetes writes them.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Error, Result, sys};

/// The end of the year 9999, after which RFC 3339 has no spelling.
const LATEST_MILLIS: u64 = 253_402_300_799_999;

/// The time of this call. It stands still until the call ends.
pub fn now() -> Timestamp {
    Timestamp::from_unix_millis(sys::clock::now())
}

/// Reads a length of time such as `90s`, `1h30m` or `7d`.
pub fn parse_duration(text: &str) -> Result<Duration> {
    humantime::parse_duration(text)
        .map_err(|error| Error::other(format_args!("{text:?} is not a duration such as 90s, 1h30m or 7d: {error}")))
}

/// A moment, to the millisecond, written in RFC 3339. It saturates at the years 1970 and 9999.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(u64);

impl Timestamp {
    pub fn from_unix_millis(millis: u64) -> Self {
        Self(millis.min(LATEST_MILLIS))
    }

    pub fn unix_millis(self) -> u64 {
        self.0
    }

    /// How long after `earlier` this is, or zero if it is not.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    /// Drops the milliseconds, as the API server does in most fields.
    pub fn whole_seconds(self) -> Self {
        Self(self.0 - self.0 % 1000)
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_uppercase();
        let (local, offset_minutes) = split_offset(&text)?;
        // Go's zero time is in the year 1, which the parser refuses: check the rest against a leap year.
        let (year, rest) = local.split_at_checked(4)?;
        if digits(year)? < 1970 {
            return humantime::parse_rfc3339(&format!("1972{rest}Z")).ok().map(|_| Self(0));
        }
        let local = humantime::parse_rfc3339(&format!("{local}Z")).ok()?.duration_since(UNIX_EPOCH).ok()?;
        Some(Self::from_unix_millis(millis(local).saturating_add_signed(-offset_minutes * 60_000)))
    }
}

fn split_offset(text: &str) -> Option<(&str, i64)> {
    let (local, minutes) = if let Some(local) = text.strip_suffix('Z') {
        (local, 0)
    } else {
        let (local, offset) = text.split_at_checked(text.len().checked_sub("+00:00".len())?)?;
        let (hours, minutes) = offset.strip_prefix(['+', '-'])?.split_at_checked(2)?;
        let hours = digits(hours).filter(|hours| *hours < 24)?;
        let minutes = digits(minutes.strip_prefix(':')?).filter(|minutes| *minutes < 60)?;
        (local, if offset.starts_with('-') { -1 } else { 1 } * (hours * 60 + minutes))
    };
    (local.ends_with(|last: char| last.is_ascii_digit()) && !local.contains(['Z', '+'])).then_some((local, minutes))
}

fn digits(text: &str) -> Option<i64> {
    text.parse().ok().filter(|_| text.bytes().all(|byte| byte.is_ascii_digit()))
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self::from_unix_millis(self.0.saturating_add(millis(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(millis(duration)))
    }
}

impl FromStr for Timestamp {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
            .ok_or_else(|| Error::other(format_args!("{text:?} is not a time such as 2030-01-31T12:00:00Z")))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = UNIX_EPOCH + Duration::from_millis(self.0);
        if self.0.is_multiple_of(1000) {
            humantime::format_rfc3339_seconds(time).fmt(formatter)
        } else {
            humantime::format_rfc3339_millis(time).fmt(formatter)
        }
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
