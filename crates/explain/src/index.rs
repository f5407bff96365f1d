//! Finds, in one pass over the text, every position at which a phrase may start.
//!
//! An Aho-Corasick automaton searches for the literal prefixes of all phrases at once. The slower
//! matcher then runs only at the positions found.

use std::{collections::BTreeMap, hint::select_unpredictable, ops::Range, sync::LazyLock};

use aho_corasick::{Anchored, automaton::Automaton, dfa::DFA};

use crate::{
    phrase::{MAX_LITERAL_PREFIX_BYTES, Phrase, PhraseList},
    rules::{RULES, RuleIndex},
    signs::{SIGN_PHRASES, Sign},
};

pub(crate) static PHRASE_INDEX: LazyLock<PhraseIndex> = LazyLock::new(PhraseIndex::new);

/// The search goes this far past the end of a span, to complete a prefix that starts inside it. A
/// prefix may be stretched by whitespace.
const SEARCH_OVERRUN_BYTES: usize = 4 * MAX_LITERAL_PREFIX_BYTES;

/// What a match of a phrase means.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PhraseRole {
    Sign(Sign),
    /// The phrase is an error message of this rule.
    Error(RuleIndex),
    /// The phrase is one that this rule requires before its error message.
    Preceding(RuleIndex),
}

pub(crate) struct IndexedPhrase {
    pub(crate) role: PhraseRole,
    pub(crate) phrase: &'static Phrase,
}

/// The phrases that have the same literal prefix.
struct PrefixGroup {
    prefix_length: usize,
    phrases: Vec<IndexedPhrase>,
}

/// A position in the text, with the phrases whose literal prefix starts there.
pub(crate) struct Candidate {
    pub(crate) start: usize,
    pub(crate) phrases: &'static [IndexedPhrase],
}

pub(crate) struct PhraseIndex {
    automaton: DFA,
    /// One group for each of the automaton's patterns, in the same order.
    groups: Vec<PrefixGroup>,
}

impl PhraseIndex {
    fn new() -> Self {
        let mut phrases_by_prefix = BTreeMap::<&[u8], Vec<IndexedPhrase>>::new();
        let mut add_phrases = |role, phrases: &'static PhraseList| {
            for phrase in phrases.iter() {
                phrases_by_prefix
                    .entry(&phrase.literal_prefix)
                    .or_default()
                    .push(IndexedPhrase { role, phrase });
            }
        };
        for (sign, phrases) in SIGN_PHRASES.iter() {
            add_phrases(PhraseRole::Sign(*sign), phrases);
        }
        for (rule_index, rule) in RULES.iter().enumerate() {
            add_phrases(PhraseRole::Error(rule_index), &rule.phrases);
            add_phrases(PhraseRole::Preceding(rule_index), &rule.preceding_phrases);
        }

        let automaton = DFA::builder()
            .ascii_case_insensitive(true)
            .prefilter(false)
            .build(phrases_by_prefix.keys())
            .expect("the built-in phrases are few");
        let groups = phrases_by_prefix
            .into_iter()
            .map(|(prefix, phrases)| PrefixGroup { prefix_length: prefix.len(), phrases })
            .collect();
        Self { automaton, groups }
    }

    /// Returns every candidate that starts in `span` of `text`, and perhaps some that start just after
    /// it, in order of position.
    ///
    /// Spaces and line breaks in the text are skipped, so that wrapping does not hide a prefix.
    pub(crate) fn find_candidates(&'static self, text: &[u8], span: Range<usize>) -> Vec<Candidate> {
        let automaton = &self.automaton;
        let search_end = text.len().min(span.end + SEARCH_OVERRUN_BYTES);
        let searched = &text[span.start..search_end];

        let mut candidates = Vec::new();
        let mut state = automaton.start_state(Anchored::No).expect("the automaton is unanchored");
        for (offset, &byte) in searched.iter().enumerate() {
            // This runs for every byte of the log, and a branch on spaces would often be mispredicted.
            let next_state = automaton.next_state(Anchored::No, state, byte);
            state = select_unpredictable(is_visible(byte), next_state, state);
            if !automaton.is_match(state) || !is_visible(byte) {
                continue;
            }

            for match_index in 0..automaton.match_len(state) {
                let group = &self.groups[automaton.match_pattern(state, match_index)];
                // The prefix ends at `offset`. Walk back over its visible bytes to find its start.
                let mut visible_offsets =
                    (0..offset + 1).rev().filter(|&earlier| is_visible(searched[earlier]));
                if let Some(prefix_offset) = visible_offsets.nth(group.prefix_length - 1) {
                    candidates.push(Candidate { start: span.start + prefix_offset, phrases: &group.phrases });
                }
            }
        }

        candidates.sort_by_key(|candidate| candidate.start);
        candidates
    }
}

fn is_visible(byte: u8) -> bool {
    byte > b' '
}
