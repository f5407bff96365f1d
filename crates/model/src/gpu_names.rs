//! Recognises GPU product names, both as `nvidia-smi` prints them and as people type them.
//!
//! In `NVIDIA GeForce RTX 4070 Ti`, the *brand words* are `NVIDIA GeForce`, the *model* is `RTX 4070`,
//! and `Ti` is a *variant word*. Only the model decides the architecture.

use std::{collections::BTreeMap, sync::LazyLock};

use crate::{
    Target,
    cuda::{self, ArchRequest, Sm},
};

/// The words that may come before a model. The `r` is what remains of `Intel(R)`.
const BRAND_WORDS: &str =
    "nvidia geforce tesla quadro grid jetson agx dgx hgx amd radeon instinct pro intel data center gpu r";
/// The words that may follow a model. They distinguish products that have the same architecture.
const VARIANT_WORDS: &str = "ti super d laptop gpu mobile notebook with max maxq q design generation edition workstation server sff \
    pcie nvl oam mig nano nx nvgpu xt xtx gre graphics tensor core superchip";
/// The variant words that end in a number, as in `SXM4` and `HBM3`.
const NUMBERED_VARIANT_WORDS: [&str; 2] = ["sxm", "hbm"];
/// The variant words that may be attached to the model without a space, as in `4070Ti`.
const ATTACHED_VARIANT_WORDS: [&str; 6] = ["ti", "super", "tisuper", "d", "xt", "xtx"];
/// What may follow the number in a memory size, such as `80GB`, or a virtual GPU's profile, such as `4Q`.
const NUMBER_SUFFIXES: [&str; 6] = ["gb", "gib", "g", "e", "q", "c"];
/// The names of product lines that people often leave out, as in `4090` for `RTX 4090`.
const OPTIONAL_PREFIXES: [&str; 4] = ["rtx", "gtx", "arcpro", "arc"];

const MAX_MODEL_TOKENS: usize = 5;
/// The most words that a product name can have, with its brand and variant words.
const MAX_NAME_WORDS: usize = 20;

/// The targets of each model and each generation. The keys are in lower case and have no spaces.
static TARGETS_BY_MODEL: LazyLock<BTreeMap<String, Vec<Target>>> = LazyLock::new(collect_models);

/// A GPU's name that was recognised at the start of a list of words.
pub(crate) struct NamedGpu {
    /// A product has one target. A generation such as `ampere` may have several.
    pub(crate) targets: &'static [Target],
    /// How many words the name consists of.
    pub(crate) word_count: usize,
}

/// A piece of a word. The word `a100-sxm4-80gb` has three.
struct Token<'a> {
    text: &'a str,
    word_index: usize,
}

/// Returns the name of every model and generation, in lower case and without spaces.
pub(crate) fn known_models() -> impl Iterator<Item = &'static str> {
    TARGETS_BY_MODEL.keys().map(String::as_str)
}

/// Recognises the GPU's name that `words` begin with. The words must be in lower case.
pub(crate) fn parse_leading_name(words: &[&str]) -> Option<NamedGpu> {
    let tokens = tokenize(words);
    let (targets, model_end) = find_model(&tokens)?;
    let name_end = skip_variant_words(&tokens, model_end);

    // The name must not stop in the middle of a word, as it would in `a100-banana`.
    let last_word_index = tokens[name_end - 1].word_index;
    if tokens.get(name_end).is_some_and(|next| next.word_index == last_word_index) {
        return None;
    }
    Some(NamedGpu { targets, word_count: last_word_index + 1 })
}

fn collect_models() -> BTreeMap<String, Vec<Target>> {
    let mut models = BTreeMap::new();
    for (generation, requests) in cuda::generations() {
        models.insert(generation.to_owned(), requests.into_iter().map(Target::Cuda).collect());
    }

    let unlisted_products = cuda::unlisted_products()
        .map(|(product, capability)| (product, Target::Cuda(ArchRequest::cubin(Sm::plain(capability)))));
    for (product, target) in unlisted_products.chain(Target::products()) {
        let model = product.to_lowercase().replace(' ', "");
        // A short form of only three digits is left out, because it would be read as an architecture.
        if let Some(short_form) = OPTIONAL_PREFIXES.iter().find_map(|prefix| model.strip_prefix(prefix))
            && (short_form.len() > 3 || short_form.starts_with(['a', 'b']))
        {
            models.insert(short_form.to_owned(), vec![target]);
        }
        if model.starts_with("rtxpro") {
            models.insert(format!("{model}blackwell"), vec![target]);
        }
        models.insert(model, vec![target]);
    }

    models.insert("metal".to_owned(), vec![Target::Metal]);
    models
}

fn tokenize<'a>(words: &[&'a str]) -> Vec<Token<'a>> {
    let mut tokens = Vec::new();
    for (word_index, word) in words.iter().enumerate().take(MAX_NAME_WORDS) {
        for text in word.split(['-', '_']) {
            // This is what remains of the trademark sign in `Arc(TM) A770`.
            if text != "tm" {
                tokens.push(Token { text, word_index });
            }
        }
    }
    tokens
}

/// Finds the model that follows any brand words. Returns its targets, and the index of the next token.
fn find_model(tokens: &[Token]) -> Option<(&'static [Target], usize)> {
    let brand_count = tokens.iter().take_while(|token| is_listed(token.text, BRAND_WORDS)).count();
    // A brand word can be part of the model, as in `Quadro RTX 6000`, so as few as possible are skipped.
    for start in 0..=brand_count {
        let max_end = tokens.len().min(start + MAX_MODEL_TOKENS);
        // The longest match wins, so that `RTX 6000 Ada` is not cut short.
        for end in (start + 1..=max_end).rev() {
            let model: String = tokens[start..end].iter().map(|token| token.text).collect();
            if let Some(targets) = look_up_model(&model) {
                return Some((targets, end));
            }
        }
    }
    None
}

fn look_up_model(model: &str) -> Option<&'static [Target]> {
    if let Some(targets) = TARGETS_BY_MODEL.get(model) {
        return Some(targets);
    }
    let mut without_variant = ATTACHED_VARIANT_WORDS.iter().filter_map(|variant| model.strip_suffix(variant));
    without_variant.find_map(|model| TARGETS_BY_MODEL.get(model)).map(Vec::as_slice)
}

/// Returns the index of the first token, from `index` on, that is no variant word or memory size.
fn skip_variant_words(tokens: &[Token], mut index: usize) -> usize {
    while let Some(token) = tokens.get(index) {
        let is_followed_by_gb = tokens.get(index + 1).is_some_and(|next| next.text == "gb");
        if is_followed_by_gb && token.text.parse::<u32>().is_ok() {
            index += 2;
        } else if is_variant_word(token.text) {
            index += 1;
        } else {
            break;
        }
    }
    index
}

fn is_variant_word(token: &str) -> bool {
    if is_listed(token, VARIANT_WORDS) || NUMBERED_VARIANT_WORDS.iter().any(|word| token.starts_with(word)) {
        return true;
    }

    let after_number = token.trim_start_matches(|c: char| c.is_ascii_digit());
    let starts_with_number = after_number != token;
    let is_mig_profile = after_number.starts_with("g.");
    starts_with_number && (NUMBER_SUFFIXES.contains(&after_number) || is_mig_profile)
}

fn is_listed(word: &str, space_separated_list: &str) -> bool {
    space_separated_list.split_whitespace().any(|listed| listed == word)
}
