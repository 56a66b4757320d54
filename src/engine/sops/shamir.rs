//! Joins the shares of a data key that was split among key groups.

/// A share is a polynomial's value for each byte of the key, and then the point at which they were taken. The key is
/// their value at zero. `None` if the shares do not belong together.
pub fn combine(shares: &[Vec<u8>]) -> Option<Vec<u8>> {
    let shares: Vec<_> = shares.iter().map(|share| share.split_last()).collect::<Option<_>>()?;
    let mut key = vec![0; shares.first()?.1.len()];
    for (index, &(&point, values)) in shares.iter().enumerate() {
        let mut weight = 1;
        for (_, &(&other, _)) in shares.iter().enumerate().filter(|(at, _)| *at != index) {
            weight = multiply(weight, multiply(other, invert(point ^ other)?));
        }
        if values.len() != key.len() {
            return None;
        }
        for (byte, value) in key.iter_mut().zip(values) {
            *byte ^= multiply(weight, *value);
        }
    }
    Some(key)
}

/// In the field of AES, without a branch on either factor.
fn multiply(mut left: u8, right: u8) -> u8 {
    let mut product = 0;
    for bit in 0..8 {
        product ^= left * ((right >> bit) & 1);
        left = (left << 1) ^ (0x1b * (left >> 7));
    }
    product
}

fn invert(number: u8) -> Option<u8> {
    (1..=u8::MAX).find(|inverse| multiply(number, *inverse) == 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_that_do_not_belong_together_give_no_key() {
        // The line 7 + x, at 1 and at 2.
        assert_eq!(combine(&[vec![6, 1], vec![5, 2]]), Some(vec![7]));
        for shares in [&[][..], &[vec![], vec![5, 2]], &[vec![6, 1], vec![5, 1]], &[vec![6, 1], vec![5, 5, 2]]] {
            assert_eq!(combine(shares), None, "{shares:?}");
        }
    }
}
