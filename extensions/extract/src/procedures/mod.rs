//! The procedures that list extractors, their rules and candidates, and the stored articles.

mod candidates;

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use surmise_common::Result;
use surmise_extract::{Article, CharOffsets};
use surmise_query::datum::{Datum, Type};
use surmise_query::decisions::{RejectedPairs, create_fieldless_edge};
use surmise_query::procedure::{Invocation, Procedure};

use crate::article_scores::list_article_relations;
use crate::conversion::{json_to_datum, probability_to_datum};
use crate::corpus::for_each_article;
use crate::definition::Extractor;
use crate::entity_linking::{EntityLinker, check_concepts_resolve};
use crate::rules::RuleSet;
use crate::sample::TrainingSample;
use crate::stages::ExtractionPipeline;
use crate::stores::{ARTICLES, read_article_batch};
use crate::train_options::TrainOptions;
use crate::trained::TrainedExtractor;
use candidates::{CANDIDATE_COLUMNS, list_candidates, list_candidates_to_label};

/// The estimated memory of one [`MentionGroup`] with its key.
const MENTION_GROUP_BYTES: usize = 400;

pub(crate) fn declare_procedures() -> Vec<Procedure> {
    use Type::{Bool, Float, Int, List, String as Text};
    let extractor_procedure =
        |name, body: fn(&mut Invocation) -> Result<()>| Procedure::new(name, body).with_input("extractor", Text);
    vec![
        extractor_procedure("candidates", list_candidates).with_outputs(&CANDIDATE_COLUMNS),
        extractor_procedure("candidates_to_label", list_candidates_to_label)
            .with_optional_input("count", Int)
            .with_outputs(&CANDIDATE_COLUMNS),
        extractor_procedure("article_relations", |call| {
            list_article_relations(&ExtractionPipeline::from_invocation(call)?, call)
        })
        .with_outputs(&[
            ("article", Text),
            ("source", Type::Node),
            ("target", Type::Node),
            ("probability", Float),
            ("same_sentence", Bool),
            ("date", Text),
        ]),
        extractor_procedure("missing_aliases", list_missing_aliases).with_outputs(&[
            ("node", Type::Node),
            ("alias", Text),
            ("articles", Int),
            ("origin", Text),
            ("learned", Bool),
        ]),
        extractor_procedure("rules", list_rules).with_outputs(&[
            ("name", Text),
            ("vote", Bool),
            ("coverage", Float),
            ("overlap", Float),
            ("conflict", Float),
            ("weight", Float),
            ("accuracy", Float),
            ("labelled", Int),
            ("reads_graph", Bool),
            ("statement", Text),
        ]),
        Procedure::new("extractors", list_extractors).with_outputs(&[
            ("name", Text),
            ("pattern", Text),
            ("rules", Int),
            ("trained", Bool),
            ("stale_rules", Bool),
            ("cutoff", Float),
            ("prior", Float),
            ("trust", Float),
            ("encoder_share", Float),
            ("model", Text),
            ("description", Text),
        ]),
        Procedure::new("rejections", list_rejections).with_outputs(&[
            ("source", Type::Node),
            ("type", Text),
            ("target", Type::Node),
            ("edge", Type::Edge),
        ]),
        Procedure::new("articles", list_articles).with_outputs(&[
            ("id", Text),
            ("text", Text),
            ("sentences", List),
            ("mentions", List),
            ("date", Text),
            ("metadata", Type::Map),
        ]),
        Procedure::new("unresolved_mentions", list_unresolved_mentions).with_outputs(&[
            ("type", Text),
            ("id", Text),
            ("text", Text),
            ("mentions", Int),
            ("article", Text),
        ]),
    ]
}

#[derive(Clone, Default)]
struct RuleStats {
    votes: usize,
    overlaps: usize,
    conflicts: usize,
    labelled: usize,
    correct: usize,
}

fn list_rules(call: &mut Invocation) -> Result<()> {
    let mut pipeline = ExtractionPipeline::from_invocation(call)?;
    let extractor = pipeline.extractor.clone();
    let compiled = RuleSet::compile(&extractor.rules, call.graph, call.context)?;
    let examples =
        TrainingSample::draw_from_corpus(&mut pipeline, &compiled, &TrainOptions::default(), false)?.examples;
    let mut rule_stats = vec![RuleStats::default(); extractor.rules.len()];
    for example in &examples {
        let vote = |rule: &u32| extractor.rules[*rule as usize].vote;
        let conflicts = !example.votes.iter().map(vote).all_equal();
        for rule in example.votes.iter() {
            let stats = &mut rule_stats[*rule as usize];
            stats.votes += 1;
            stats.overlaps += usize::from(example.votes.len() > 1);
            stats.conflicts += usize::from(conflicts);
            stats.labelled += usize::from(example.label.is_some());
            stats.correct += usize::from(example.label == Some(vote(rule)));
        }
    }
    let trained = extractor.load_trained(call.graph)?;
    let fraction = |numerator: usize, denominator: usize| {
        Datum::from((denominator > 0).then(|| numerator as f64 / denominator as f64))
    };
    let rows = extractor.rules.iter().zip(rule_stats).zip(compiled.labeling_functions()).map(
        |((rule, stats), labeling_function)| {
            let weight = trained.as_ref().and_then(|trained| {
                let index = trained.rules.iter().position(|trained_rule| trained_rule == rule)?;
                Some(f64::from(trained.model.get_rule_weight(index)))
            });
            let mut row = vec![rule.name.as_str().into(), rule.vote.into()];
            row.extend([stats.votes, stats.overlaps, stats.conflicts].map(|count| fraction(count, examples.len())));
            row.extend([
                weight.into(),
                fraction(stats.correct, stats.labelled),
                stats.labelled.into(),
                labeling_function.reads_graph.into(),
            ]);
            row.push(rule.to_create_statement(&extractor.name).into());
            row
        },
    );
    call.emit_all(rows)
}

fn list_extractors(call: &mut Invocation) -> Result<()> {
    let to_row = |extractor: &Arc<Extractor>| {
        let trained = extractor.load_trained(call.graph)?;
        let mut row: Vec<Datum> = vec![extractor.name.as_str().into(), extractor.relation.to_string().into()];
        row.extend([extractor.rules.len().into(), trained.is_some().into()]);
        if let Some(TrainedExtractor { rules, model, cutoff, .. }) = trained.as_deref() {
            row.push((*rules != extractor.rules).into());
            row.extend(
                [*cutoff, model.label_model().prior, model.label_model().generative_weight, model.encoder_weight()]
                    .map(probability_to_datum),
            );
        }
        let definition = [extractor.model.map(|pack| pack.get_name()), extractor.description.as_deref()];
        row.resize(call.projected.len() - definition.len(), Datum::Null);
        row.extend(definition.map(Datum::from));
        Ok(row)
    };
    let rows = Extractor::list_all(call.graph)?.iter().map(to_row).collect::<Result<Vec<_>>>()?;
    call.emit_all(rows)
}

fn list_rejections(call: &mut Invocation) -> Result<()> {
    let row = |(edge_type, endpoints): (&str, [u32; 2])| {
        vec![
            Datum::Node(endpoints[0]),
            edge_type.into(),
            Datum::Node(endpoints[1]),
            Datum::Proposed(create_fieldless_edge(edge_type, endpoints)),
        ]
    };
    call.emit_all(RejectedPairs::load_all(call.graph)?.into_iter().map(row))
}

fn list_articles(call: &mut Invocation) -> Result<()> {
    for_each_article(
        call.graph,
        call.context,
        |Article { id, text, sentences, mentions, concepts, date, metadata, .. }| {
            let sentences = call.projected[2]
                .then(|| Datum::from_iter(sentences.iter().map(|sentence| sentence.slice_text(&text))));
            let mentions = call.projected[3].then(|| {
                let offsets = CharOffsets::new(&text);
                Datum::from_iter(mentions.iter().map(|mention| {
                    let concept = &concepts[mention.concept as usize];
                    Datum::from_entries([
                        ("text", mention.span.slice_text(&text).into()),
                        (
                            "span",
                            Datum::from_iter(
                                [mention.span.start, mention.span.end]
                                    .map(|byte| offsets.to_char_offset(byte as usize)),
                            ),
                        ),
                        ("type", concept.entity_type.as_str().into()),
                        ("id", Some(concept.id.as_str()).filter(|id| !id.is_empty()).into()),
                    ])
                }))
            });
            let metadata = call.projected[5].then(|| json_to_datum(&serde_json::Value::Object(metadata.into())));
            (call.emit)(vec![id.into(), text.into(), sentences.into(), mentions.into(), date.into(), metadata.into()])
        },
    )
}

/// The unresolved mentions of one concept, with the text and the article of the first.
struct MentionGroup {
    count: usize,
    text: String,
    article: String,
}

/// Emits a row for each unresolved concept, or for each spelling that has no id, by descending frequency.
fn list_unresolved_mentions(call: &mut Invocation) -> Result<()> {
    let (mut groups, mut memory) = (FxHashMap::default(), call.context.reserve_memory(0)?);
    for_each_article(call.graph, call.context, |article| {
        let (resolved, previous_len) = (check_concepts_resolve(call.graph, &article, call.context)?, groups.len());
        for mention in article.mentions.iter().filter(|mention| !resolved[mention.concept as usize]) {
            let (concept, text) = (&article.concepts[mention.concept as usize], mention.span.slice_text(&article.text));
            let key = (concept.entity_type.clone(), concept.id.clone(), concept.id.is_empty().then(|| text.to_owned()));
            let create_group = || MentionGroup { count: 0, text: text.to_owned(), article: article.id.clone() };
            groups.entry(key).or_insert_with(create_group).count += 1;
        }
        memory.grow(MENTION_GROUP_BYTES * (groups.len() - previous_len)).map(|()| true)
    })?;
    let sorted = groups.into_iter().sorted_by(|a, b| b.1.count.cmp(&a.1.count).then(a.0.cmp(&b.0)));
    let rows = sorted.map(|((entity_type, id, _), MentionGroup { count, text, article })| {
        vec![entity_type.into(), Some(id).filter(|id| !id.is_empty()).into(), text.into(), count.into(), article.into()]
    });
    call.emit_all(rows)
}

/// Emits the spellings that the articles use for a node and the graph lacks, by descending frequency.
fn list_missing_aliases(call: &mut Invocation) -> Result<()> {
    let pipeline = ExtractionPipeline::from_invocation(call)?;
    let linker = EntityLinker::from_graph_names(call.graph, &pipeline.extractor.relation, call.context)?.mention_linker;
    let store = call.graph.batch_store(ARTICLES);
    let (batches, read_batch) = (Vec::from_iter(0..store.batch_count()), |index| read_article_batch(store, index));
    let counts_by_origin = [
        ("annotation", linker.count_annotated_spellings(&batches, &read_batch, call.context)?),
        ("abbreviation", linker.count_defined_aliases(&batches, &read_batch, call.context)?),
    ];
    let learned = pipeline.linker.settings.aliases.clone().unwrap_or_default();
    let aliases = counts_by_origin
        .iter()
        .flat_map(|(origin, counts)| counts.iter().map(move |(alias, count)| (alias, *count, *origin)));
    let sorted = aliases.sorted_by_key(|(_, count, _)| std::cmp::Reverse(*count));
    let rows = sorted.unique_by(|(alias, ..)| (alias.entity.node, &alias.text)).map(|(alias, count, origin)| {
        let is_learned = learned.added.binary_search(alias).is_ok();
        vec![
            Datum::Node(alias.entity.node),
            alias.text.as_str().into(),
            i64::from(count).into(),
            origin.into(),
            is_learned.into(),
        ]
    });
    call.emit_all(rows)
}
