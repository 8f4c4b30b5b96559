//! Pairs the linked mentions of each sentence into candidates.

use surmise_common::{ExecutionContext, Result};

use crate::article::{Article, Span};
use crate::candidate_view::CandidateView;
use crate::linking::{EntityMention, MentionLinker};

/// Each mention is paired with at most this many following ones; a table of names would yield millions of pairs.
const MAX_PAIRING_DISTANCE: usize = 64;

/// A mention that is linked to a node.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinkedMention {
    /// Its span in the text.
    pub span: Span,
    /// The node.
    pub node: u32,
}

/// Two mentions in one sentence, which may state an edge. Spans are relative to the start of the sentence.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub struct Candidate {
    /// An index into [`Candidates::sentences`].
    pub sentence: u32,
    /// The mention of the edge's source.
    pub source: LinkedMention,
    /// The mention of its target.
    pub target: LinkedMention,
}

/// A sentence that has candidates.
#[derive(Clone, Debug, Hash, PartialEq, Eq)]
pub struct Sentence {
    /// The index of its article in the batch.
    pub article: u32,
    /// Its span in the article.
    pub span: Span,
    /// The distinct spans of its mentions of any type, relative to its start.
    pub mentions: Vec<Span>,
}

/// The candidates of a batch of articles.
#[derive(Clone, Debug, Default, Hash, PartialEq, Eq)]
pub struct Candidates {
    /// In the order of the articles.
    pub sentences: Vec<Sentence>,
    /// In the order of the sentences.
    pub rows: Vec<Candidate>,
}

impl Candidates {
    /// Returns a view of candidate `row`. `articles` must be the batch that it was generated from.
    pub fn get_view<'a>(&'a self, articles: &'a [Article], row: usize) -> CandidateView<'a> {
        let candidate = &self.rows[row];
        let sentence = &self.sentences[candidate.sentence as usize];
        CandidateView::new(&articles[sentence.article as usize], sentence, candidate)
    }

    /// Adds an imported candidate, in the article at index `article`, whose `text` is its sentence.
    pub fn push_imported(&mut self, article: usize, text: &str, source: LinkedMention, target: LinkedMention) {
        self.rows.push(Candidate { sentence: self.sentences.len() as u32, source, target });
        self.sentences.push(Sentence { article: article as u32, span: Span::new(0, text.len()), mentions: Vec::new() });
    }
}

/// A linked mention with the endpoints of the edge that its node is valid for.
#[derive(Clone, Copy)]
pub struct EndpointMention {
    /// Its span in the article, and its node.
    pub mention: LinkedMention,
    /// Whether it can be the source, and whether it can be the target.
    pub roles: [bool; 2],
}

/// Generates the candidates for one edge type.
#[derive(Clone, Copy)]
pub struct CandidateGenerator<'a> {
    /// Finds the mentions.
    pub linker: &'a MentionLinker,
    /// If true, two mentions that are valid in both directions yield one candidate, not two.
    pub unordered: bool,
    /// For the source and the target, whether a capitalised name must be so in plain text.
    pub proper_names: [bool; 2],
}

impl CandidateGenerator<'_> {
    /// Returns the mentions of the edge's endpoints in `article`, in order.
    pub fn find_mentions(&self, article: &Article, context: &ExecutionContext) -> Result<Vec<EndpointMention>> {
        let merge_roles = |duplicates: &[EntityMention]| EndpointMention {
            mention: LinkedMention { span: duplicates[0].span, node: duplicates[0].entity.node },
            roles: [0, 1].map(|endpoint| duplicates.iter().any(|mention| mention.entity.endpoint == endpoint)),
        };
        let mentions = self.linker.link_mentions(article, self.proper_names, context)?;
        Ok(mentions.chunk_by(|a, b| (a.span, a.entity.node) == (b.span, b.entity.node)).map(merge_roles).collect())
    }

    /// Returns the candidates of `articles`.
    pub fn generate_candidates(&self, articles: &[Article], context: &ExecutionContext) -> Result<Candidates> {
        let mut candidates = Candidates::default();
        for (index, article) in articles.iter().enumerate() {
            context.check_cancelled()?;
            let linked_mentions = self.find_mentions(article, context)?;
            let mut spans = match article.is_annotated {
                true => Vec::from_iter(article.mentions.iter().map(|mention| mention.span)),
                false => Vec::from_iter(linked_mentions.iter().map(|linked| linked.mention.span)),
            };
            spans.dedup();
            let (mut linked_mentions, mut spans) = (&linked_mentions[..], &spans[..]);
            for sentence in &article.sentences {
                let (sentence_mentions, mentions);
                (sentence_mentions, linked_mentions) = linked_mentions
                    .split_at(linked_mentions.partition_point(|linked| linked.mention.span.start < sentence.end));
                (mentions, spans) = spans.split_at(spans.partition_point(|span| span.start < sentence.end));
                let previous_count = candidates.rows.len();
                self.pair_mentions(sentence_mentions, *sentence, &mut candidates);
                if candidates.rows.len() > previous_count {
                    let mentions = mentions.iter().map(|span| span.relative_to(*sentence)).collect();
                    candidates.sentences.push(Sentence { article: index as u32, span: *sentence, mentions });
                }
            }
        }
        Ok(candidates)
    }

    fn pair_mentions(&self, mentions: &[EndpointMention], sentence: Span, candidates: &mut Candidates) {
        let mut push = |source: &EndpointMention, target: &EndpointMention| {
            let [source, target] = [source.mention, target.mention]
                .map(|mention| LinkedMention { span: mention.span.relative_to(sentence), ..mention });
            candidates.rows.push(Candidate { sentence: candidates.sentences.len() as u32, source, target });
        };
        for (index, first) in mentions.iter().enumerate() {
            for second in mentions[index + 1..].iter().take(MAX_PAIRING_DISTANCE) {
                if first.mention.node == second.mention.node || first.mention.span.overlaps(second.mention.span) {
                    continue;
                }
                let forward = first.roles[0] && second.roles[1];
                if forward {
                    push(first, second);
                }
                if second.roles[0] && first.roles[1] && !(forward && self.unordered) {
                    push(second, first);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::linking::EntityIndex;
    use crate::readers::{Format, read_articles};

    fn build_entity_index(label: &str, ids: &[(&str, u32)]) -> Arc<EntityIndex> {
        let mut entity_index = EntityIndex::new(label);
        ids.iter().for_each(|(id, node)| entity_index.add_id(id, *node));
        Arc::new(entity_index)
    }

    fn generate_pairs(endpoints: [Arc<EntityIndex>; 2], unordered: bool) -> Vec<(u32, u32)> {
        let file = "1|t|Gout in mice with A, a and B\n1\t0\t4\tGout\tDisease\tD1\n1\t8\t12\tmice\tSpecies\t10090\n\
            1\t18\t19\tA\tGene\t5\n1\t21\t22\ta\tGene\t5\n1\t27\t28\tB\tGeneOrGeneProduct\t6\n";
        let mut articles = Vec::new();
        read_articles(Format::PubTator, &mut file.as_bytes(), &mut |entry| {
            entry.article.map(|read| articles.push(read))
        })
        .unwrap();
        CandidateGenerator {
            linker: &MentionLinker::new(endpoints, Arc::default()),
            unordered,
            proper_names: [false; 2],
        }
        .generate_candidates(&articles, &ExecutionContext::default())
        .unwrap()
        .rows
        .iter()
        .map(|row| (row.source.node, row.target.node))
        .collect()
    }

    fn build_gene_index() -> Arc<EntityIndex> {
        build_entity_index("Gene", &[("10090", 1), ("5", 2), ("6", 3)])
    }

    #[test]
    fn concept_id_resolves_only_within_its_entity_type() {
        let endpoints = [build_entity_index("Disease", &[("MESH:D1", 0)]), build_gene_index()];
        assert_eq!(generate_pairs(endpoints, false), [(0, 2), (0, 2), (0, 3)]);
    }

    #[test]
    fn same_label_pairs_are_bidirectional_unless_unordered_and_exclude_self_pairs() {
        assert_eq!(generate_pairs([build_gene_index(), build_gene_index()], true), [(2, 3), (2, 3)]);
        assert_eq!(generate_pairs([build_gene_index(), build_gene_index()], false), [(2, 3), (3, 2), (2, 3), (3, 2)]);
    }
}
