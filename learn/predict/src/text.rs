//! Documents as bags of subword tokens (byte-pair encoding, Sennrich et al. 2016). A node's documents form one bag.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use surmise_common::{Error, ExecutionContext, Result};
use tk_train::{BpeTrainer, Trainer};
use tokenizers::models::bpe::{BPE, BpeConfig, BpeScratch};
use tokenizers::pipeline::Tokenize;
use xxhash_rust::xxh3::xxh3_64;

use crate::sparse::{CsrMatrix, retain_top_k, sample_strided};

const VOCABULARY_SIZE: usize = 16_000;
/// The vocabulary is trained on a sample of about this many bytes, because that step cannot be cancelled.
const VOCABULARY_SAMPLE_BYTES: usize = 6 << 20;
/// Longer words are truncated, since encoding time is superlinear in word length.
const MAX_WORD_BYTES: usize = 48;
/// Each document is truncated to this length for vocabulary training.
const MAX_SAMPLED_DOCUMENT_BYTES: usize = 1 << 16;
/// The number of words that are encoded between two checks for cancellation.
const CANCELLATION_CHECK_INTERVAL: usize = 4096;

/// The texts of each node, by node id.
pub type Documents<'a> = [Vec<&'a str>];

/// Iterates over the words of `text`, each truncated to `MAX_WORD_BYTES`.
pub(crate) fn split_truncated_words(text: &str) -> impl Iterator<Item = &str> {
    surmise_common::split_words(text).map(|word| &word[..word.floor_char_boundary(MAX_WORD_BYTES)])
}

/// The tokenized documents of every node.
#[derive(Clone, Debug, Default)]
pub struct TextCorpus {
    /// The tokenizer, as JSON.
    pub(crate) tokenizer: String,
    pub(crate) terms: Vec<String>,
    /// Term frequencies, one row per node.
    pub(crate) term_counts: CsrMatrix,
    /// Term frequencies of the node's shortest document, which is usually its name.
    pub(crate) title_counts: CsrMatrix,
    /// By node: a hash of its documents, or zero without any.
    pub(crate) fingerprints: Vec<u64>,
    pub(crate) index: OnceLock<TextIndex>,
}

/// The tf-idf matrices by node, and their inverted indexes by token.
#[derive(Clone, Debug)]
pub(crate) struct TextIndex {
    /// The number of nodes with documents.
    pub document_count: usize,
    /// Rows of unit length.
    pub tf_idf: CsrMatrix,
    pub postings: CsrMatrix,
    /// Rows that sum to one.
    pub titles: CsrMatrix,
    pub title_postings: CsrMatrix,
}

fn compute_fingerprint(texts: &[&str]) -> u64 {
    texts.iter().fold(0, |sum: u64, text| sum.wrapping_add(xxh3_64(text.as_bytes())))
}

fn diff_fingerprints(a: &[u64], b: &[u64]) -> Vec<u32> {
    let differs = |&node: &usize| a.get(node).unwrap_or(&0) != b.get(node).unwrap_or(&0);
    (0..a.len().max(b.len())).filter(differs).map(|node| node as u32).collect()
}

fn to_tokenizer_error(cause: impl std::fmt::Display) -> Error {
    Error::data(format!("the documents could not be tokenised: {cause}"))
}

impl TextCorpus {
    /// Trains a vocabulary on `documents` and encodes them.
    pub fn new(documents: &Documents, context: &ExecutionContext) -> Result<Self> {
        Self::default().with_documents(documents, context)
    }

    /// Returns the nodes whose `documents` differ from the encoded ones.
    pub fn find_changed_nodes(&self, documents: &Documents) -> Vec<u32> {
        diff_fingerprints(
            &self.fingerprints,
            &documents.iter().map(|texts| compute_fingerprint(texts)).collect::<Vec<_>>(),
        )
    }

    /// Returns the nodes whose documents differ in `other`, ascending.
    pub(crate) fn find_differing_nodes(&self, other: &Self) -> Vec<u32> {
        diff_fingerprints(&self.fingerprints, &other.fingerprints)
    }

    /// Returns a copy with the changed `documents` re-encoded. An existing vocabulary is reused.
    pub(crate) fn with_documents(&self, documents: &Documents, context: &ExecutionContext) -> Result<Self> {
        let changed = self.find_changed_nodes(documents);
        if changed.is_empty() {
            return Ok(self.clone());
        }
        let task = context.start_task("Reading documents", Some(changed.len() as u64));
        let vocabulary: Vocabulary = match self.terms.is_empty() {
            true => train_vocabulary(documents)?,
            false => serde_json::from_str(&self.tokenizer).map_err(Error::damaged)?,
        };
        let tokenizer = vocabulary.to_tokenizer()?;
        let encode_chunk = |nodes: &[u32]| {
            let mut encoder = CachingTokenizer {
                tokenizer: &tokenizer,
                context,
                scratch: tokenizer.init_scratch(),
                cache: FxHashMap::default(),
            };
            let encode = |&node: &u32| {
                task.advance(1)?;
                let texts = documents.get(node as usize).map_or(&[][..], |texts| texts);
                let title = texts.iter().copied().min_by_key(|text| (text.len(), *text));
                Ok((node, [encoder.count_tokens(texts)?, encoder.count_tokens(title.as_slice())?]))
            };
            nodes.iter().map(encode).collect::<Result<Vec<_>>>()
        };
        let chunks = changed.par_chunks(changed.len().div_ceil(rayon::current_num_threads()));
        let encoded: FxHashMap<_, _> =
            chunks.map(encode_chunk).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        let merge_rows = |old: &CsrMatrix, bag_index: usize| {
            let row =
                |node| encoded.get(&node).map_or_else(|| old.iter_row(node).collect(), |bags| bags[bag_index].clone());
            (0..documents.len() as u32).map(row).collect()
        };
        Ok(Self {
            tokenizer: serde_json::to_string(&vocabulary).map_err(to_tokenizer_error)?,
            terms: vocabulary.into_terms(),
            term_counts: merge_rows(&self.term_counts, 0),
            title_counts: merge_rows(&self.title_counts, 1),
            fingerprints: documents.iter().map(|texts| compute_fingerprint(texts)).collect(),
            index: OnceLock::new(),
        })
    }

    /// The text of each token.
    pub(crate) fn terms(&self) -> &[String] {
        &self.terms
    }

    /// Term frequencies, one row per node.
    pub(crate) fn term_counts(&self) -> &CsrMatrix {
        &self.term_counts
    }

    pub(crate) fn get_index(&self) -> &TextIndex {
        self.index.get_or_init(|| {
            let mut document_frequencies = vec![1.0f32; self.terms.len()];
            for node in 0..self.term_counts.row_count() {
                self.term_counts.get_row(node).0.iter().for_each(|&token| document_frequencies[token as usize] += 1.0);
            }
            let document_count = self.fingerprints.iter().filter(|&&hash| hash != 0).count();
            let idf: Vec<f32> =
                document_frequencies.iter().map(|nodes| 1.0 + ((1 + document_count) as f32 / nodes).ln()).collect();
            let tf_idf = self.term_counts.map_rows(|bag| {
                for (token, value) in bag.iter_mut() {
                    *value = idf[*token as usize] * if *value > 1.0 { 1.0 + value.ln() } else { 1.0 };
                }
                normalize_l2(bag);
            });
            let titles = self.title_counts.map_rows(|title| {
                let total: f32 = title.iter().map(|entry| idf[entry.0 as usize]).sum();
                title.iter_mut().for_each(|entry| entry.1 = idf[entry.0 as usize] / total);
            });
            let (postings, title_postings) = (tf_idf.transpose(self.terms.len()), titles.transpose(self.terms.len()));
            TextIndex { document_count, tf_idf, postings, titles, title_postings }
        })
    }

    /// Returns each node's top `count` tokens by tf-idf, as L2-normalized rows.
    pub(crate) fn select_top_tokens(&self, count: usize) -> CsrMatrix {
        self.get_index().tf_idf.map_rows(|bag| {
            retain_top_k(bag, count);
            bag.sort_unstable_by_key(|entry| entry.0);
            normalize_l2(bag);
        })
    }

    /// Returns the L1-normalized term frequencies: the weights for mean pooling.
    pub(crate) fn compute_mean_weights(&self) -> CsrMatrix {
        self.term_counts.map_rows(|bag| {
            let total: f32 = bag.iter().map(|entry| entry.1).sum();
            bag.iter_mut().for_each(|entry| entry.1 /= total);
        })
    }
}

pub(crate) fn normalize_l2(bag: &mut [(u32, f32)]) {
    let norm = bag.iter().map(|entry| entry.1 * entry.1).sum::<f32>().sqrt();
    bag.iter_mut().for_each(|entry| entry.1 /= norm);
}

/// The token ids and merge rules of a byte-pair encoding.
#[derive(serde::Serialize, serde::Deserialize)]
struct Vocabulary {
    vocab: BTreeMap<String, u32>,
    merges: Vec<(String, String)>,
}

impl Vocabulary {
    fn to_tokenizer(&self) -> Result<BPE> {
        let mut config = BpeConfig::default();
        config.vocab = self.vocab.clone().into_iter().collect();
        config.merges = self.merges.clone();
        // The caller has its own cache of words.
        config.cache_capacity = 0;
        BPE::from_config(config).map_err(to_tokenizer_error)
    }

    /// Returns the tokens in the order of their ids, which are dense.
    fn into_terms(self) -> Vec<String> {
        let mut entries = Vec::from_iter(self.vocab);
        entries.sort_unstable_by_key(|(_, id)| *id);
        entries.into_iter().map(|(term, _)| term).collect()
    }
}

fn train_vocabulary(documents: &Documents) -> Result<Vocabulary> {
    let texts: Vec<&str> =
        documents.iter().flatten().map(|text| &text[..text.floor_char_boundary(MAX_SAMPLED_DOCUMENT_BYTES)]).collect();
    let bytes: usize = texts.iter().map(|text| text.len()).sum();
    let sample: Vec<&str> =
        sample_strided(&texts, texts.len().div_ceil(bytes.div_ceil(VOCABULARY_SAMPLE_BYTES).max(1))).collect();
    // The trainer merges one map of counts per item, so it gets few, large items.
    let items = sample.chunks(4096).map(|texts| texts.join(" "));
    let mut trainer = BpeTrainer::builder().vocab_size(VOCABULARY_SIZE).show_progress(false).build();
    trainer
        .feed(items, |text| Ok(split_truncated_words(text).map(str::to_lowercase).collect()))
        .map_err(to_tokenizer_error)?;
    // The trainer dispatches thousands of small merges to rayon, and waking other threads costs more than the merges.
    let single_thread_pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().map_err(to_tokenizer_error)?;
    let (vocab, merges, _) = single_thread_pool.install(|| trainer.train_vocab()).map_err(to_tokenizer_error)?;
    Ok(Vocabulary { vocab: vocab.into_iter().collect(), merges })
}

/// A tokenizer with a per-word cache.
struct CachingTokenizer<'a> {
    tokenizer: &'a BPE,
    context: &'a ExecutionContext,
    scratch: BpeScratch,
    cache: FxHashMap<&'a str, Vec<u32>>,
}

impl<'a> CachingTokenizer<'a> {
    fn count_tokens(&mut self, texts: &[&'a str]) -> Result<Vec<(u32, f32)>> {
        let mut tokens = Vec::new();
        for (word_index, word) in texts.iter().flat_map(|text| split_truncated_words(text)).enumerate() {
            if word_index.is_multiple_of(CANCELLATION_CHECK_INTERVAL) {
                self.context.check_cancelled()?;
            }
            if let Some(cached) = self.cache.get(word) {
                tokens.extend(cached);
                continue;
            }
            let mut subwords = Vec::new();
            self.tokenizer
                .tokenize(&word.to_lowercase(), &mut self.scratch, &mut subwords)
                .map_err(to_tokenizer_error)?;
            tokens.extend(subwords.iter().map(|subword| subword.id()));
            self.cache.insert(word, subwords.iter().map(|subword| subword.id()).collect());
        }
        tokens.sort_unstable();
        Ok(tokens.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as f32)).collect())
    }
}
