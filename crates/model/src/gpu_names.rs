//! Reads a GPU's name as `nvidia-smi` prints it and as people type it.

use std::{collections::BTreeMap, sync::LazyLock};

use crate::{
    Target,
    cuda::{self, ArchRequest, Sm},
};

/// Words that may come before a name.
const BRANDS: &str =
    "nvidia geforce tesla quadro grid jetson agx dgx hgx amd radeon instinct pro intel data center gpu r";
/// Words after a name that tell apart models with one architecture.
const VARIANTS: &str = "ti super d laptop gpu mobile notebook with max maxq q design generation edition workstation server sff \
    pcie nvl oam mig nano nx nvgpu xt xtx gre graphics tensor core superchip";
/// Likewise, when a number follows.
const NUMBERED_VARIANTS: [&str; 2] = ["sxm", "hbm"];
/// What follows the number in a size, such as `80GB`, or in a virtual GPU's profile, such as `4Q`.
const UNITS: [&str; 6] = ["gb", "gib", "g", "e", "q", "c"];
const LONGEST_NAME: usize = 5;

/// By each name in small letters, with nothing between its words.
static NAMES: LazyLock<BTreeMap<String, Vec<Target>>> = LazyLock::new(|| {
    let generations = cuda::generations()
        .map(|(name, requests)| (name.to_owned(), requests.into_iter().map(Target::Cuda).collect()));
    let mut names: BTreeMap<_, _> = generations.collect();
    let others =
        cuda::other_products().map(|(name, sm)| (name, Target::Cuda(ArchRequest::cubin(Sm::plain(sm)))));
    for (product, target) in others.chain(Target::products()) {
        let whole = product.to_lowercase().replace(' ', "");
        let without_brand =
            ["rtx", "gtx", "arcpro", "arc"].iter().find_map(|brand| whole.strip_prefix(brand));
        // A number of three digits would read as an architecture.
        if let Some(short) = without_brand.filter(|rest| rest.len() > 3 || rest.starts_with(['a', 'b'])) {
            names.insert(short.to_owned(), vec![target]);
        }
        if whole.starts_with("rtxpro") {
            names.insert(format!("{whole}blackwell"), vec![target]);
        }
        names.insert(whole, vec![target]);
    }
    names.insert("metal".to_owned(), vec![Target::Metal]);
    names
});

pub(crate) fn known() -> impl Iterator<Item = &'static str> {
    NAMES.keys().map(String::as_str)
}

/// The GPU that `words` begin with, and how many of the words its name takes. They are in small letters.
pub(crate) fn read(words: &[&str]) -> Option<(&'static [Target], usize)> {
    // `A100-SXM4-80GB` is one word of three parts.
    let parts: Vec<(usize, &str)> = words
        .iter()
        .enumerate()
        .take(4 * LONGEST_NAME)
        .flat_map(|(index, word)| word.split(['-', '_']).map(move |part| (index, part)))
        .filter(|(_, part)| *part != "tm")
        .collect();
    let brands = parts.iter().take_while(|(_, part)| is_among(part, BRANDS)).count();
    let (targets, mut end) = (0..=brands).find_map(|start| {
        (start + 1..=parts.len().min(start + LONGEST_NAME)).rev().find_map(|end| {
            let name: String = parts[start..end].iter().map(|(_, part)| *part).collect();
            Some((look_up(&name)?, end))
        })
    })?;
    while let Some((_, part)) = parts.get(end) {
        let is_size = part.parse::<u32>().is_ok() && parts.get(end + 1).is_some_and(|it| it.1 == "gb");
        if !is_size && !is_variant(part) {
            break;
        }
        end += if is_size { 2 } else { 1 };
    }
    let last_word = parts[end - 1].0;
    let ends_with_a_word = parts.get(end).is_none_or(|(index, _)| *index != last_word);
    ends_with_a_word.then_some((targets, last_word + 1))
}

/// A variant may be written without a space, as in `4070Ti`.
fn look_up(name: &str) -> Option<&'static [Target]> {
    let endings = ["", "ti", "super", "tisuper", "d", "xt", "xtx"];
    let stems = endings.iter().filter_map(|ending| name.strip_suffix(ending));
    stems.filter_map(|stem| NAMES.get(stem)).next().map(Vec::as_slice)
}

fn is_variant(part: &str) -> bool {
    let without_number = part.trim_start_matches(|c: char| c.is_ascii_digit());
    is_among(part, VARIANTS)
        || NUMBERED_VARIANTS.iter().any(|start| part.starts_with(start))
        || without_number != part && (UNITS.contains(&without_number) || without_number.starts_with("g."))
}

fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}
