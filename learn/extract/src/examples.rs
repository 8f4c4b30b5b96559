//! Candidates as input to training and evaluation: votes, features and labels.

use std::sync::Arc;

use surmise_kernels::hash_pair;
use xxhash_rust::xxh3::xxh3_64;

use crate::analysis::CandidateAnalysis;
use crate::candidate_view::CandidateView;
use crate::features::{Featurizer, SparseFeature};
use crate::marked_sentence::MarkedSentence;

/// The metadata of a rule that training needs.
#[derive(Clone, Copy, Debug)]
pub struct LabelingFunctionInfo {
    /// The class that it votes for.
    pub polarity: bool,
    /// Whether its votes depend on the graph, and so do not count in `text_probability`.
    pub reads_graph: bool,
    /// A hash of its condition. Rules with equal hashes are duplicates, regardless of the number of candidates.
    pub condition_hash: u64,
}

/// One candidate. A clone is cheap.
#[derive(Clone, Debug, Default)]
pub struct CandidateExample {
    /// The indices of the rules that vote on it, ascending.
    pub votes: Arc<[u32]>,
    /// The manual label, if any: whether it states the relation.
    pub label: Option<bool>,
    /// Whether its edge was accepted by hand or rejected. That is weaker evidence than a label.
    pub feedback: Option<bool>,
    /// Whether the graph has a curated edge between its nodes.
    pub curated: bool,
    /// The same for all the candidates of an article, which a split keeps together.
    pub group: u64,
    /// The same for all the candidates of two nodes, in either order.
    pub pair: u64,
    /// Its stance and tokens.
    pub analysis: Arc<CandidateAnalysis>,
    /// Its hashed n-grams.
    pub features: Arc<[SparseFeature]>,
    /// A hash of its sentence and the spans of its mentions.
    pub(crate) key: u64,
    /// The logit that the sentence entails the relation's description, if the teacher has read it.
    pub(crate) teacher_logit: Option<f32>,
    pub(crate) sentence: Option<Arc<MarkedSentence>>,
}

/// Builds examples from candidates, reusing its buffers.
pub struct ExampleBuilder {
    featurizer: Option<Featurizer>,
    include_sentences: bool,
}

impl ExampleBuilder {
    /// Examples include n-gram features if `ngrams` is set, and the text that a transformer reads if `sentences` is.
    pub fn new(ngrams: bool, sentences: bool) -> Self {
        Self { featurizer: ngrams.then(Featurizer::default), include_sentences: sentences }
    }

    /// Builds an example without a label, a curated edge or a group.
    pub fn build_example(&mut self, view: &CandidateView, votes: &[u32]) -> CandidateExample {
        let features =
            self.featurizer.as_mut().map_or_else(Arc::default, |featurizer| featurizer.extract_features(view).into());
        let (source, target) = (view.source, view.target);
        let offsets = [source.span.start, source.span.end, target.span.start, target.span.end].map(u64::from);
        CandidateExample {
            votes: votes.into(),
            label: None,
            feedback: None,
            curated: false,
            group: 0,
            pair: hash_pair(source.node.min(target.node).into(), source.node.max(target.node).into()),
            analysis: Arc::new(CandidateAnalysis::new(view)),
            features,
            key: offsets.into_iter().fold(xxh3_64(view.text.as_bytes()), hash_pair),
            teacher_logit: None,
            sentence: self.include_sentences.then(|| Arc::new(MarkedSentence::new(view))),
        }
    }
}

/// Returns a hash of `text` that ignores case, spacing and punctuation.
pub fn hash_sentence(text: &str) -> u64 {
    let letters: Vec<u8> =
        text.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase()).collect();
    xxh3_64(if letters.len() * 2 < text.len() { text.as_bytes() } else { &letters })
}

impl CandidateExample {
    /// Returns the size in bytes, including heap allocations.
    pub fn estimate_memory_bytes(&self) -> usize {
        let sentence = self.sentence.as_deref().map_or(0, MarkedSentence::estimate_memory_bytes);
        let analysis = size_of::<CandidateAnalysis>() + self.analysis.network_input.estimate_memory_bytes();
        size_of::<Self>() + size_of_val(&*self.votes) + size_of_val(&*self.features) + analysis + sentence
    }
}
