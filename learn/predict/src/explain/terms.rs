//! The words that two nodes' texts share.

use super::Explainer;
use crate::sparse::retain_top_k;
use crate::text::split_truncated_words;

const MAX_TERMS: usize = 4;
/// A shorter token must equal the word.
const MIN_SUBWORD_BYTES: usize = 5;
/// A word is uninformative if more than one text in this many has it, unless those are few.
const MIN_RARITY: usize = 40;
const MIN_FREQUENCY_LIMIT: usize = 30;
/// English stop words, and words of boilerplate. Document frequency alone does not filter them out of a small corpus.
const STOP_WORDS: &str = "about above after again against all almost along also although always among and another any are \
    around because been before being below between both but can cannot could did does done due during each either else \
    etc even ever every few for from further had has have having her here him his how however include included \
    includes including into its itself just least less like made many may might more most mostly much must near neither \
    nor not now off often once one only onto other others our out over own per rather same several she should since \
    some sometimes still such than that the their them then there therefore these they this those though three through \
    thus too toward towards two under until upon use used uses using usually various very via was well were what when \
    where whereas whether which while who whom whose why will with within without would yet you your \
    jan feb mar apr jun jul aug sep oct nov dec known called provided found thought described associated related";

impl Explainer<'_> {
    /// Lists the informative words that the texts of `node` and `other` share, most distinctive first.
    pub fn describe_shared_terms(&self, node: u32, other: u32) -> Option<String> {
        let (texts, index) = (self.view.texts, self.view.texts.get_index());
        let (other_tokens, other_weights) = index.tf_idf.get_row(other);
        let max_frequency =
            (index.document_count / MIN_RARITY).max(MIN_FREQUENCY_LIMIT.min(index.document_count / 3)).max(2);
        let rare_tokens =
            index.tf_idf.iter_row(node).filter(|&(token, _)| index.postings.get_row(token).0.len() <= max_frequency);
        let mut shared = rare_tokens
            .filter_map(|(token, weight)| {
                Some((token, weight * other_weights[other_tokens.binary_search(&token).ok()?]))
            })
            .collect();
        retain_top_k(&mut shared, 3 * MAX_TERMS);
        if shared.is_empty() {
            return None;
        }
        let [text, other_text] = [node, other].map(|node| self.live_graph.get_node_text(node).to_lowercase());
        let [words, other_words] = [&text, &other_text].map(|text| Vec::from_iter(split_truncated_words(text)));
        let mut shared_words: Vec<&str> = Vec::new();
        for term in shared.into_iter().map(|(token, _)| texts.terms()[token as usize].as_str()) {
            // A subword token may come from different words in the two texts, in which case no word is shared.
            let contains_term = |word: &&str| *word == term || term.len() >= MIN_SUBWORD_BYTES && word.contains(term);
            let word = words.iter().copied().filter(contains_term).min_by_key(|word| word.len());
            let is_citable =
                |word: &&str| is_content_word(word) && !shared_words.contains(word) && other_words.contains(word);
            shared_words.extend(word.filter(is_citable));
        }
        shared_words.truncate(MAX_TERMS);
        (!shared_words.is_empty()).then(|| shared_words.join(", "))
    }
}

fn is_content_word(word: &str) -> bool {
    word.len() > 2 && word.contains(char::is_alphabetic) && !STOP_WORDS.split(' ').any(|stop_word| stop_word == word)
}
