//! The dump format of extractors, articles, imported candidates, labels and rejections.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use surmise_common::{Error, ExecutionContext, Result};
use surmise_ext_support::statements::format_options_clause;
use surmise_extract::{Article, ArticleMetadata, Concept, LinkedMention, Mention, Span, Token};
use surmise_query::QuotedName;
use surmise_query::decisions::RejectedPairs;
use surmise_query::dump::{DumpReader, DumpSection, DumpWriter};
use surmise_storage::{Graph, NodeId};

use crate::batches::Stage;
use crate::corpus::{ArticleWriter, CandidateWriter, for_each_article};
use crate::definition::Extractor;
use crate::imported::ImportedCandidate;
use crate::labels::restore_labels;
use crate::records::Stored;
use crate::stores::{ManualLabels, imported_store_name};

/// In load order. They are loaded after the extractor declarations and the graph.
pub const EXTRACTION_PARTS: [DumpSection; 4] = [
    DumpSection { name: "articles", write: write_articles, read: read_articles },
    DumpSection { name: "candidates", write: write_candidates, read: read_candidates },
    DumpSection { name: "labels", write: write_labels, read: read_labels },
    DumpSection { name: "rejections", write: write_rejections, read: read_rejections },
];

/// Returns the `CREATE` statements of every extractor and its rules.
pub fn build_create_statements(graph: &Graph) -> Result<Vec<String>> {
    let mut statements = Vec::new();
    for extractor in Extractor::list_all(graph)? {
        let options =
            [("model", extractor.model.map(|pack| pack.get_name())), ("description", extractor.description.as_deref())];
        let options = options.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.into())));
        let (name, options) = (QuotedName(&extractor.name), format_options_clause(&options.collect()));
        statements.push(format!("CREATE EXTRACTOR {name} FOR {}{options}", extractor.relation));
        statements.extend(extractor.rules.iter().map(|rule| rule.to_create_statement(&extractor.name)));
    }
    Ok(statements)
}

/// Returns a `TRAIN EXTRACTOR` statement for each trained extractor, with the options of its last training.
pub fn build_train_statements(graph: &Graph) -> Result<Vec<String>> {
    let mut statements = Vec::new();
    for extractor in Extractor::list_all(graph)? {
        if let Some(trained) = extractor.load_trained(graph)? {
            statements.push(format!(
                "TRAIN EXTRACTOR {}{}",
                QuotedName(&extractor.name),
                format_options_clause(&trained.options)
            ));
        }
    }
    Ok(statements)
}

/// The start and end byte offsets of a span.
type ByteRange = [u32; 2];

fn to_byte_range(span: Span) -> ByteRange {
    [span.start, span.end]
}

fn validate_span(text: &str, [start, end]: ByteRange) -> Result<Span> {
    let span = text.get(start as usize..end as usize).map(|_| Span { start, end });
    span.ok_or_else(|| Error::data(format!("the byte range {start}..{end} is not a valid span of the text")))
}

#[derive(Serialize, Deserialize)]
struct ArticleRecord {
    id: String,
    text: String,
    sentences: Vec<ByteRange>,
    annotated: bool,
    /// The span of each mention, and its index in `concepts`.
    mentions: Vec<(ByteRange, u32)>,
    /// The type and id of each concept.
    concepts: Vec<(String, String)>,
    types: Vec<(String, String)>,
    /// The span, part of speech, head and dependency relation of each token.
    parse: Vec<(ByteRange, String, Option<u32>, String)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    date: Option<String>,
    #[serde(default, skip_serializing_if = "ArticleMetadata::is_empty")]
    metadata: ArticleMetadata,
}

fn write_articles(graph: &Graph, context: &ExecutionContext, output: &mut DumpWriter) -> Result<()> {
    for_each_article(
        graph,
        context,
        |Article { id, text, sentences, is_annotated, mentions, concepts, type_mappings, parse, date, metadata }| {
            output.write_record(&ArticleRecord {
                id,
                text,
                sentences: sentences.into_iter().map(to_byte_range).collect(),
                annotated: is_annotated,
                mentions: mentions.into_iter().map(|mention| (to_byte_range(mention.span), mention.concept)).collect(),
                concepts: concepts.into_iter().map(|concept| (concept.entity_type, concept.id)).collect(),
                types: type_mappings,
                parse: parse
                    .into_iter()
                    .map(|token| (to_byte_range(token.span), token.pos, token.head, token.relation))
                    .collect(),
                date,
                metadata,
            })?;
            Ok(true)
        },
    )
}

impl ArticleRecord {
    /// Validates every invariant that later stages rely on, because a dump may have been edited.
    fn into_article(self) -> Result<Article> {
        let Self { id, text, sentences, annotated, mentions, concepts, types, parse, date, metadata } = self;
        let sentences: Vec<Span> =
            sentences.into_iter().map(|span| validate_span(&text, span)).collect::<Result<_>>()?;
        let mention = |(span, concept)| Ok(Mention { span: validate_span(&text, span)?, concept });
        let mentions: Vec<Mention> = mentions.into_iter().map(mention).collect::<Result<_>>()?;
        let token = |(span, pos, head, relation)| Ok(Token { span: validate_span(&text, span)?, pos, head, relation });
        let parse: Vec<Token> = parse.into_iter().map(token).collect::<Result<_>>()?;
        let crosses_sentence_boundary = |Mention { span, .. }: &Mention| {
            let sentence = sentences.get(sentences.partition_point(|sentence| sentence.end <= span.start));
            sentence.is_some_and(|sentence| span.start < sentence.start || sentence.end < span.end)
        };
        let checks = [
            (!sentences.is_sorted_by(|a, b| a.end <= b.start), "its sentences overlap, or are out of order"),
            (!mentions.is_sorted_by_key(|mention| mention.span), "its mentions are out of order"),
            (mentions.iter().any(crosses_sentence_boundary), "a mention is not within one sentence"),
            (mentions.iter().any(|mention| mention.concept as usize >= concepts.len()), "a mention has no concept"),
            (
                parse.iter().filter_map(|token| token.head).any(|head| head as usize >= parse.len()),
                "a token's head index is out of range",
            ),
        ];
        if let Some((_, cause)) = checks.iter().find(|check| check.0) {
            return Err(Error::data(format!("the article {id:?} is malformed: {cause}")));
        }
        let concepts = concepts.into_iter().map(|(kind, id)| Concept { entity_type: kind, id }).collect();
        Ok(Article {
            id,
            text,
            sentences,
            is_annotated: annotated,
            mentions,
            concepts,
            type_mappings: types,
            parse,
            date,
            metadata,
        })
    }
}

fn read_articles(graph: &mut Graph, context: &ExecutionContext, input: &mut DumpReader) -> Result<()> {
    let mut writer = ArticleWriter::new(context)?;
    input.for_each_record(|record: ArticleRecord| writer.push(record.into_article()?, graph))?;
    writer.finish(graph).map(drop)
}

#[derive(Serialize, Deserialize)]
struct CandidateRecord {
    extractor: String,
    id: String,
    text: String,
    source: (NodeId, ByteRange),
    target: (NodeId, ByteRange),
    label: Option<bool>,
}

fn write_candidates(graph: &Graph, context: &ExecutionContext, output: &mut DumpWriter) -> Result<()> {
    for extractor in Extractor::list_all(graph)? {
        let store = graph.batch_store(&imported_store_name(&extractor.name));
        for batch_index in 0..store.batch_count() {
            context.check_cancelled()?;
            for ImportedCandidate { id, text, source, target, label } in
                Vec::<ImportedCandidate>::read_batch(store, batch_index)?
            {
                // Skips candidates of deleted nodes, whose ids could be reused in the new database.
                if graph.node_ids()?.contains(source.node) && graph.node_ids()?.contains(target.node) {
                    let [source, target] = [source, target].map(|mention| (mention.node, to_byte_range(mention.span)));
                    let extractor = extractor.name.clone();
                    output.write_record(&CandidateRecord { extractor, id, text, source, target, label })?;
                }
            }
        }
    }
    Ok(())
}

fn read_candidates(graph: &mut Graph, context: &ExecutionContext, input: &mut DumpReader) -> Result<()> {
    let mut writers = BTreeMap::new();
    input.for_each_record(|CandidateRecord { extractor, id, text, source, target, label }| {
        let to_mention = |(node, span)| validate_span(&text, span).map(|span| LinkedMention { span, node });
        let (source, target) = (to_mention(source)?, to_mention(target)?);
        let writer = match writers.get_mut(&extractor) {
            Some(writer) => writer,
            None => writers.entry(extractor.clone()).or_insert(CandidateWriter::new(&extractor, graph, context)?),
        };
        writer.push(ImportedCandidate { id, text, source, target, label }, graph)
    })?;
    writers.into_values().try_for_each(|writer| writer.finish(graph).map(drop))
}

#[derive(Serialize, Deserialize)]
struct LabelRecord {
    extractor: String,
    candidate: String,
    label: Option<bool>,
}

fn write_labels(graph: &Graph, _: &ExecutionContext, output: &mut DumpWriter) -> Result<()> {
    for extractor in Extractor::list_all(graph)? {
        let (store, mut labels) = (graph.batch_store(&Stage::Labels.store_name(&extractor.name)), ManualLabels::new());
        for batch_index in 0..store.batch_count() {
            labels.extend(ManualLabels::read_batch(store, batch_index)?);
        }
        for (candidate, label) in labels {
            output.write_record(&LabelRecord { extractor: extractor.name.clone(), candidate, label })?;
        }
    }
    Ok(())
}

fn read_labels(graph: &mut Graph, context: &ExecutionContext, input: &mut DumpReader) -> Result<()> {
    let mut labels_by_extractor: BTreeMap<String, ManualLabels> = BTreeMap::new();
    input.for_each_record(|LabelRecord { extractor, candidate, label }| {
        Extractor::get_by_name(graph, &extractor)?;
        labels_by_extractor.entry(extractor).or_default().insert(candidate, label);
        Ok(())
    })?;
    labels_by_extractor
        .into_iter()
        .try_for_each(|(extractor, labels)| restore_labels(&extractor, labels, graph, context))
}

#[derive(Serialize, Deserialize)]
struct RejectionRecord {
    source: NodeId,
    r#type: String,
    target: NodeId,
}

fn write_rejections(graph: &Graph, _: &ExecutionContext, output: &mut DumpWriter) -> Result<()> {
    RejectedPairs::load_all(graph)?.into_iter().try_for_each(|(edge_type, [source, target])| {
        output.write_record(&RejectionRecord { source, r#type: edge_type.to_owned(), target })
    })
}

fn read_rejections(graph: &mut Graph, _: &ExecutionContext, input: &mut DumpReader) -> Result<()> {
    let mut by_type: BTreeMap<String, BTreeSet<[NodeId; 2]>> = BTreeMap::new();
    input.for_each_record(|RejectionRecord { source, r#type, target }| {
        by_type.entry(r#type).or_default().insert([source, target]);
        Ok(())
    })?;
    by_type.into_iter().try_for_each(|(edge_type, pairs)| RejectedPairs::store(graph, &edge_type, pairs))
}
