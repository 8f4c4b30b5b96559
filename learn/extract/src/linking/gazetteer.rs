//! An index of names for matching plain text, longest name first.

use rustc_hash::{FxHashMap, FxHashSet};

use super::names::{append_normalized, has_greek_letter, is_possible_boundary, iter_word_spans, normalize_name};
use crate::article::Span;

/// Longer names are ignored, because the prefixes of a name take space quadratic in its length.
const MAX_NAME_BYTES: usize = 4096;

/// A node as one endpoint of the relation.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct EndpointNode {
    /// The node.
    pub node: u32,
    /// 0 for the source, and 1 for the target.
    pub endpoint: usize,
}

pub(super) struct GazetteerEntry {
    pub entity: EndpointNode,
    /// The exact spelling required for a symbol that is also a common word.
    exact_spelling: Option<String>,
    pub case: NameCase,
    /// Whether the name comes from annotations, and not from the graph.
    pub is_learned: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum NameCase {
    Lower,
    /// Like "Apple" or "Aspirin": it may or may not be a proper name.
    Capitalised,
    Symbol,
}

impl NameCase {
    pub fn from_name(name: &str) -> Self {
        let mut lower = name.chars().map(char::is_lowercase);
        match (lower.next(), lower.next()) {
            _ if !name.contains(' ') && name.contains(|c: char| c.is_ascii_digit()) => Self::Symbol,
            (Some(true), Some(true)) => Self::Lower,
            (_, Some(true)) if name.starts_with(char::is_uppercase) => Self::Capitalised,
            _ => Self::Symbol,
        }
    }
}

/// The name that a sequence of words starts with.
#[derive(Default)]
pub(super) struct NameMatch {
    /// 0 if there is none.
    pub word_count: usize,
    pub entities: Vec<EndpointNode>,
}

/// Maps normalised names to nodes. Each word prefix of a longer name is also a key, possibly with no entries.
#[derive(Default)]
pub(super) struct Gazetteer {
    names: FxHashMap<String, Vec<GazetteerEntry>>,
    /// Nodes that the graph gives a name of several words.
    multiword_nodes: FxHashSet<u32>,
    /// The suffixes after the last word of a node's names, as in "Macy's" or "Acme Inc.".
    suffixes: FxHashMap<u32, Vec<String>>,
}

impl Gazetteer {
    pub fn insert(&mut self, name: &str, entity: EndpointNode, is_learned: bool) {
        if name.len() > MAX_NAME_BYTES || name.chars().count() < 2 || !name.contains(char::is_alphabetic) {
            return;
        }
        let key = normalize_name(name);
        for end in (1..key.len()).filter(|end| is_possible_boundary(&key, *end)) {
            if !self.names.contains_key(&key[..end]) {
                self.names.insert(key[..end].to_owned(), Vec::new());
            }
        }
        let suffix = iter_word_spans(name).last().map_or("", |word| name[word.end as usize..].trim_end());
        if !suffix.is_empty() && !is_learned {
            let spellings = [suffix.replace('’', "'"), suffix.replace('\'', "’")];
            self.suffixes.entry(entity.node).or_default().extend(spellings);
        }
        let is_word = name.chars().all(char::is_alphabetic) && !has_greek_letter(&key);
        let is_symbol = name.chars().skip(1).any(char::is_uppercase) || name.chars().count() <= 3;
        let exact_spelling = (is_word && is_symbol && name.contains(char::is_uppercase)).then(|| name.to_owned());
        let case = if exact_spelling.is_some() { NameCase::Symbol } else { NameCase::from_name(name) };
        self.names.entry(key).or_default().push(GazetteerEntry { entity, exact_spelling, case, is_learned });
        if name.contains(' ') && !is_learned {
            self.multiword_nodes.insert(entity.node);
        }
    }

    pub fn has_multiword_name(&self, node: u32) -> bool {
        self.multiword_nodes.contains(&node)
    }

    /// Returns the byte length of the longest name suffix of `node` that `rest` starts with.
    pub fn match_suffix_length(&self, node: u32, rest: &str) -> usize {
        let is_match =
            |suffix: &&String| rest.strip_prefix(*suffix).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric));
        self.suffixes.get(&node).into_iter().flatten().filter(is_match).map(String::len).max().unwrap_or(0)
    }

    /// Returns the entities that have all of `text` as an accepted name.
    pub fn find_by_name(&self, text: &str, accepts: impl Fn(&GazetteerEntry) -> bool) -> Vec<EndpointNode> {
        let words = Vec::from_iter(iter_word_spans(text));
        let longest_match = self.find_longest_match(text, &words, accepts);
        if longest_match.word_count == words.len() { longest_match.entities } else { Vec::new() }
    }

    /// Returns the longest accepted name that `words` start with. The graph's names take precedence over learned ones.
    pub fn find_longest_match(
        &self,
        text: &str,
        words: &[Span],
        accepts: impl Fn(&GazetteerEntry) -> bool,
    ) -> NameMatch {
        let (mut longest_match, mut key) = (NameMatch::default(), String::new());
        for (index, word) in words.iter().enumerate() {
            append_normalized(&mut key, word.slice_text(text));
            let Some(entries) = self.names.get(&key) else { break };
            let surface_form = &text[words[0].start as usize..word.end as usize];
            // "was 1" and "Ca(2)" must not become the symbols WAS1 and CA2, though "Was1" and "IL 6" may.
            let is_detached_number = index > 0
                && word.slice_text(text).starts_with(|c: char| c.is_ascii_digit())
                && !key.contains(' ')
                && (surface_form.contains('(')
                    || (surface_form.contains(' ') && !words[0].slice_text(text).ends_with(char::is_uppercase)));
            let is_match = |entry: &&GazetteerEntry| match &entry.exact_spelling {
                Some(spelling) => spelling == surface_form,
                None => {
                    !is_detached_number || entry.case != NameCase::Symbol || self.has_multiword_name(entry.entity.node)
                }
            };
            let matches = entries.iter().filter(|entry| is_match(entry) && accepts(entry));
            let has_graph_name = matches.clone().any(|entry| !entry.is_learned);
            let mut entities =
                Vec::from_iter(matches.filter(|entry| entry.is_learned != has_graph_name).map(|entry| entry.entity));
            entities.sort_unstable();
            entities.dedup();
            if !entities.is_empty() {
                longest_match = NameMatch { word_count: index + 1, entities };
            }
        }
        longest_match
    }
}
