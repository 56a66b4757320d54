//! Cuts replies off at the depth that the JSON parser reads.
//!
//! The API server stores objects of any depth, and one of them would make a whole list or watch unreadable.

use bytes::Bytes;
use http::Response;
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;

/// A map or a list at this level is kept, but emptied.
const MAX_LEVELS: usize = 127;

#[derive(Default)]
struct Cutter {
    level: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl Cutter {
    /// Takes the next byte, and returns whether it stays.
    fn keeps(&mut self, byte: u8) -> bool {
        let before = self.level;
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' => self.is_escaped = true,
            b'"' => self.is_in_string = !self.is_in_string,
            b'{' | b'[' if !self.is_in_string => self.level += 1,
            b'}' | b']' if !self.is_in_string => self.level = self.level.saturating_sub(1),
            _ => {}
        }
        before.min(self.level) < MAX_LEVELS
    }

    fn cut(&mut self, chunk: Bytes) -> Bytes {
        let mut bytes = Vec::from(chunk);
        bytes.retain(|byte| self.keeps(*byte));
        bytes.into()
    }
}

pub(super) fn cut_off<B>(response: Response<B>) -> Response<UnsyncBoxBody<Bytes, B::Error>>
where
    B: BodyExt<Data = Bytes> + Send + 'static,
{
    let mut cutter = Cutter::default();
    response.map(|body| body.map_frame(move |frame| frame.map_data(|chunk| cutter.cut(chunk))).boxed_unsync())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn only_what_is_too_deep_goes_wherever_the_chunks_end(
            levels in 120..140_usize,
            text in r#"[\[\]{}"\\a]{0,6}"#,
            size in 1..50_usize,
        ) {
            let nest = |levels, inner| (0..levels).fold(inner, |inner: Value, _| json!({&text: inner, "after": text}));
            let whole = nest(levels, json!(text)).to_string();
            let mut cutter = Cutter::default();
            let cut: Vec<_> = whole.as_bytes().chunks(size).flat_map(|chunk| cutter.cut(chunk.to_vec().into())).collect();
            let expected = if levels < MAX_LEVELS { nest(levels, json!(text)) } else { nest(MAX_LEVELS - 1, json!({})) };
            prop_assert_eq!(serde_json::from_slice::<Value>(&cut).unwrap(), expected);
        }
    }
}
