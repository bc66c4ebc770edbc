//! Sizes and rates. People write them with a unit; JSON has plain bytes.

use std::{borrow::Cow, fmt, iter::Sum, ops, str::FromStr};

use bytesize::ByteSize;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Bytes(pub u64);

/// Far above any disk, and low enough that sums and small multiples cannot overflow.
const LARGEST_SIZE: u64 = 1 << 53;

impl Bytes {
    pub const ZERO: Self = Self(0);

    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }

    pub const fn gib(count: u64) -> Self {
        Self(count << 30)
    }

    pub const fn whole_mib(self) -> u64 {
        self.0 >> 20
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// Text that reads back as the same number.
    pub fn exact(self) -> String {
        let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
        let whole = units.into_iter().find(|(shift, _)| self.0.trailing_zeros() >= *shift);
        for (size, unit) in [(1_000_000_000, "GB"), (1_000_000, "MB")] {
            if self.0.is_multiple_of(size) && self.0.trailing_zeros() < 20 {
                return format!("{}{unit}", self.0 / size);
            }
        }
        let (shift, unit) = whole.unwrap_or((0, "B"));
        format!("{}{unit}", self.0 >> shift)
    }
}

fn split_unit(text: &str) -> (&str, &str) {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    (number.trim(), unit.trim())
}

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let not_a_size = || format!("`{text}` is not a size; write one like 16GiB, 1.5GiB or 48GB");
        let (number, unit) = split_unit(text);
        number.parse::<f64>().map_err(|_| not_a_size())?;
        match unit.to_uppercase().as_str() {
            "" => Err(format!("the size {number} has no unit; write {number}GiB or {number}MiB")),
            // QEMU and Java read these as binary, and disk makers as decimal.
            prefix @ ("K" | "M" | "G" | "T") => Err(format!(
                "`{text}` is ambiguous; write {number}{prefix}iB (binary) or {number}{prefix}B (decimal)"
            )),
            _ => match format!("{number}{unit}").parse::<ByteSize>().map_err(|_| not_a_size())? {
                ByteSize(bytes) if bytes <= LARGEST_SIZE => Ok(Self(bytes)),
                _ => Err(format!("`{text}` is past the limit of {}", Self(LARGEST_SIZE))),
            },
        }
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ByteSize(self.0).fmt(f)
    }
}

impl ops::Add for Bytes {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl ops::AddAssign for Bytes {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl ops::Mul<u32> for Bytes {
    type Output = Self;

    fn mul(self, count: u32) -> Self {
        Self(self.0.saturating_mul(count.into()))
    }
}

impl ops::Div<u32> for Bytes {
    type Output = Self;

    fn div(self, count: u32) -> Self {
        Self(self.0 / u64::from(count))
    }
}

impl Sum for Bytes {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::ZERO, ops::Add::add)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    pub bits_per_second: u64,
}

impl Rate {
    pub fn bytes_per_second(self) -> f64 {
        self.bits_per_second as f64 / 8.0
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self { bits_per_second: ((self.bits_per_second as f64 * factor) as u64).max(8) }
    }
}

const BIT_UNITS: [(&str, u64); 5] = [
    ("Tbit", 1_000_000_000_000),
    ("Gbit", 1_000_000_000),
    ("Mbit", 1_000_000),
    ("kbit", 1_000),
    ("bit", 1),
];

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = split_unit(text);
        let unit = unit.replace("bps", "bit").replace("b/s", "bit");
        let in_bits = unit.trim_end_matches("/s");
        let bits = match BIT_UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(in_bits)) {
            Some((_, bits)) => number.parse::<f64>().ok().map(|n| (n * *bits as f64) as u64),
            None => unit
                .strip_suffix("/s")
                .and_then(|unit| format!("{number}{unit}").parse::<Bytes>().ok())
                .map(|bytes| bytes.0 * 8),
        };
        bits.filter(|bits| *bits > 0)
            .map(|bits_per_second| Self { bits_per_second })
            .ok_or_else(|| format!("`{text}` is not a rate; write one like 1Gbit or 100MB/s"))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole = BIT_UNITS.iter().find(|(_, bits)| self.bits_per_second.is_multiple_of(*bits));
        let (unit, bits) = whole.unwrap_or(&("bit", 1));
        write!(f, "{}{unit}", self.bits_per_second / bits)
    }
}

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        with_unit::deserialize(deserializer)
    }
}

/// As files have it, not as JSON does.
impl JsonSchema for Bytes {
    fn schema_name() -> Cow<'static, str> {
        "Size".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let pattern = r"^\s*[0-9.]+\s*([KkMmGgTtPp][Ii]?)?[Bb]\s*$";
        json_schema!({"type": "string", "pattern": pattern, "examples": ["16GiB", "1TB"]})
    }
}

impl JsonSchema for Rate {
    fn schema_name() -> Cow<'static, str> {
        "Rate".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "examples": ["1Gbit", "100MB/s"]})
    }
}

/// For `#[serde(with)]` on a size in a file that people write.
pub mod with_unit {
    use super::*;

    pub fn serialize<S: Serializer>(size: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&size.exact())
    }

    pub fn deserialize<'de, D, T>(deserializer: D) -> Result<T, D::Error>
    where
        D: Deserializer<'de>,
        T: FromStr<Err = String>,
    {
        // A bare number goes to the parser too, whose message asks for the unit.
        match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => text.parse().map_err(de::Error::custom),
            other => other
                .to_string()
                .parse()
                .map_err(|error| de::Error::custom(format!("{error}, in quotes"))),
        }
    }
}

pub mod optional_with_unit {
    use super::*;

    pub fn serialize<S: Serializer>(size: &Option<Bytes>, out: S) -> Result<S::Ok, S::Error> {
        size.map(Bytes::exact).serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Bytes>, D::Error> {
        with_unit::deserialize(input).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_tell_binary_from_decimal() {
        assert_eq!("16GiB".parse(), Ok(Bytes::gib(16)));
        assert_eq!(" 1.5 gib ".parse(), Ok(Bytes::mib(1536)));
        assert_eq!("48GB".parse(), Ok(Bytes(48_000_000_000)));
    }

    #[test]
    fn doubtful_sizes_are_refused() {
        for text in ["16", "16G", "1,5GiB", "-1GiB", "GiB", "", "9999999PiB", "3 apples"] {
            assert!(text.parse::<Bytes>().is_err(), "{text}");
        }
    }

    #[test]
    fn rates_tell_bits_from_bytes() {
        for (text, bits_per_second) in [
            ("1Gbit", 1_000_000_000),
            ("2.5 Gbps", 2_500_000_000),
            ("100Mb/s", 100_000_000),
            ("100MB/s", 800_000_000),
        ] {
            let rate = Rate { bits_per_second };
            assert_eq!(text.parse(), Ok(rate));
            assert_eq!(rate.to_string().parse(), Ok(rate));
        }
        for text in ["100", "100MB", "0Gbit", "-1Gbit"] {
            assert!(text.parse::<Rate>().is_err(), "{text}");
        }
    }
}
