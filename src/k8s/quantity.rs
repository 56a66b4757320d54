//! Resource quantities such as `250m` and `1.5Gi`, compared exactly.

use std::str::FromStr;

use crate::yaml::Diagnostic;

/// In billionths, the finest that Kubernetes keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(u128);

const POWERS_OF_TEN: [(&str, i32); 10] =
    [("n", -9), ("u", -6), ("m", -3), ("", 0), ("k", 3), ("M", 6), ("G", 9), ("T", 12), ("P", 15), ("E", 18)];
const POWERS_OF_1024: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

impl Quantity {
    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl FromStr for Quantity {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        parse(text)
            .map(Self)
            .ok_or_else(|| Diagnostic::error(format!("`{text}` is not a quantity such as 250m or 1Gi")))
    }
}

fn parse(text: &str) -> Option<u128> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let (factor, exponent) = match (
        POWERS_OF_1024.iter().position(|own| *own == suffix),
        POWERS_OF_TEN.iter().find(|(own, _)| *own == suffix),
    ) {
        (Some(index), _) => (1 << (10 * (index + 1)), 0),
        (_, Some((_, exponent))) => (1, *exponent),
        _ => (1, i32::from(suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?)),
    };
    let exponent = exponent + 9 - i32::try_from(fraction.len()).ok()?;
    let scaled = digits.checked_mul(factor)?;
    let power = 10u128.checked_pow(exponent.unsigned_abs())?;
    if exponent < 0 { Some(scaled.div_ceil(power)) } else { scaled.checked_mul(power) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_amount_are_equal() {
        for (one, other) in [("500m", "0.5"), ("1Gi", "1024Mi"), ("1.5Ki", "1536"), ("1e3", "1k"), ("1E", "1000P")] {
            assert_eq!(one.parse::<Quantity>().unwrap(), other.parse().unwrap(), "{one}");
        }
        assert!("1G".parse::<Quantity>().unwrap() < "1Gi".parse().unwrap());
        for bad in ["", "Mi", "1GB", "-1", "1.2.3", "1e999"] {
            assert!(bad.parse::<Quantity>().is_err(), "{bad}");
        }
    }
}
