use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, AddAssign, Mul, Sub};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Error, Result};

const NANOS_PER_UNIT: i128 = 1_000_000_000;
/// From 10^-9 upwards, in steps of 1,000.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// From 1 upwards, in steps of 1,024.
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// A Kubernetes quantity such as `500m` or `8Gi`, exact to a billionth.
///
/// Quantities compare by value, and print in the API server's canonical form. Parsing and arithmetic saturate near 10^29.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    nanos: i128,
    notation: Notation,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Notation {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

impl Quantity {
    pub const ZERO: Self = Self::from_units(0);

    pub const fn from_units(units: i64) -> Self {
        Self { nanos: units as i128 * NANOS_PER_UNIT, notation: Notation::Decimal }
    }

    pub const fn from_millis(millis: i64) -> Self {
        Self { nanos: millis as i128 * (NANOS_PER_UNIT / 1000), notation: Notation::Decimal }
    }

    /// Prints with a binary suffix where one fits.
    pub const fn from_bytes(bytes: i64) -> Self {
        Self { notation: Notation::Binary, ..Self::from_units(bytes) }
    }

    /// In whole units such as bytes, rounded away from zero.
    pub fn units(self) -> i64 {
        self.in_steps_of(NANOS_PER_UNIT)
    }

    /// In thousandths such as millicores, rounded away from zero.
    pub fn millis(self) -> i64 {
        self.in_steps_of(NANOS_PER_UNIT / 1000)
    }

    pub fn is_zero(self) -> bool {
        self.nanos == 0
    }

    fn in_steps_of(self, step: i128) -> i64 {
        let steps = self.nanos / step + (self.nanos % step).signum();
        steps.try_into().unwrap_or(if steps < 0 { i64::MIN } else { i64::MAX })
    }

    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let number_end = unsigned.find(|letter: char| !letter.is_ascii_digit() && letter != '.');
        let (number, suffix) = unsigned.split_at(number_end.unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
            return None;
        }
        let mut digits: Vec<u8> = whole.bytes().chain(fraction.bytes()).rev().map(|digit| digit - b'0').collect();
        let position = |suffixes: &[&str]| (0..).zip(suffixes).find_map(|(at, known)| (*known == suffix).then_some(at));
        let (notation, exponent) = if let Some(at) = position(&DECIMAL_SUFFIXES) {
            (Notation::Decimal, 3 * at - 9)
        } else if let Some(at) = position(&BINARY_SUFFIXES) {
            (0..at).for_each(|_| multiply_by_1024(&mut digits));
            (Notation::Binary, 0)
        } else {
            (Notation::Exponent, suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into())
        };
        // Refusing what the API server has stored would let one object fail every read that includes it.
        let nanos = scale(&digits, exponent + 9 - i64::try_from(fraction.len()).ok()?).unwrap_or(i128::MAX);
        // The API server caps only binary quantities.
        let cap = Self::from_units(i64::MAX).nanos;
        let nanos = if notation == Notation::Binary { nanos.min(cap) } else { nanos };
        Some(Self { nanos: if text.starts_with('-') { -nanos } else { nanos }, notation })
    }

    /// A sum takes the notation of its first term that is not zero.
    fn combine(self, other: Self, nanos: i128) -> Self {
        Self { nanos, notation: if self.is_zero() { other.notation } else { self.notation } }
    }
}

/// `digits` are decimal, the least significant first.
fn multiply_by_1024(digits: &mut Vec<u8>) {
    digits.extend([0; 4]);
    let mut carry = 0;
    for digit in digits {
        carry += u32::from(*digit) * 1024;
        *digit = (carry % 10) as u8;
        carry /= 10;
    }
}

/// `digits` times ten to the `exponent`, rounded up. `None` on overflow.
fn scale(digits: &[u8], exponent: i64) -> Option<i128> {
    let dropped = usize::try_from((-exponent).max(0)).unwrap_or(usize::MAX).min(digits.len());
    let (fraction, whole) = digits.split_at(dropped);
    let whole = whole.iter().rev().try_fold(0_i128, |sum, &digit| sum.checked_mul(10)?.checked_add(digit.into()))?;
    match whole.checked_add(fraction.iter().any(|&digit| digit != 0).into())? {
        0 => Some(0),
        value => value.checked_mul(10_i128.checked_pow(exponent.max(0).try_into().ok()?)?),
    }
}

/// Divides by `base` as often as it goes evenly, up to `most` times.
fn factor(mut value: i128, base: i128, most: usize) -> (i128, usize) {
    let mut times = 0;
    while times < most && value % base == 0 {
        value /= base;
        times += 1;
    }
    (value, times)
}

impl fmt::Display for Quantity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return formatter.write_str("0");
        }
        let units = self.nanos / NANOS_PER_UNIT;
        if self.notation == Notation::Binary && self.nanos % NANOS_PER_UNIT == 0 && units.abs() >= 1024 {
            let (mantissa, at) = factor(units, 1024, BINARY_SUFFIXES.len() - 1);
            return write!(formatter, "{mantissa}{}", BINARY_SUFFIXES[at]);
        }
        let (mantissa, at) = factor(self.nanos, 1000, usize::MAX);
        match DECIMAL_SUFFIXES.get(at) {
            Some(suffix) if self.notation != Notation::Exponent || suffix.is_empty() => {
                write!(formatter, "{mantissa}{suffix}")
            }
            _ => write!(formatter, "{mantissa}e{}", 3 * at.cast_signed() - 9),
        }
    }
}

impl FromStr for Quantity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text).ok_or_else(|| format!("{text:?} is not a quantity below 1e29, such as 500m, 2 or 8Gi").into())
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Takes a string or a number.
impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = Quantity;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a quantity such as 500m, 2 or 8Gi")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                text.trim().parse().map_err(E::custom)
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
                Ok(Quantity::from_units(number))
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, self.nanos.saturating_add(other.nanos))
    }
}

impl AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, self.nanos.saturating_sub(other.nanos))
    }
}

impl Mul<i64> for Quantity {
    type Output = Self;

    fn mul(self, times: i64) -> Self {
        Self { nanos: self.nanos.saturating_mul(times.into()), ..self }
    }
}

impl std::iter::Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::ZERO, Add::add)
    }
}
