//! The full-text search of documents, articles and properties.

use itertools::Itertools;
use rayon::prelude::*;
use serde::Deserialize;
use surmise_common::{Error, ExecutionContext, Result};
use surmise_ext_extract::{ARTICLES, read_article_batch};
use surmise_query::datum::{Datum, Type};
use surmise_query::indexes::find_index;
use surmise_query::procedure::{Invocation, Procedure};
use surmise_storage::{EntityKind, Graph, TextSource};

use crate::bm25::{SearchHit, search_index};
use crate::entities::{ENTITIES, EntityNames, build_scored_row};
use crate::text_query::{parse_query, parse_words};

const DEFAULT_TOP_K: usize = 10;

pub(crate) fn declare_procedures() -> Vec<Procedure> {
    let declare_search = |name, key_column, body: fn(&mut Invocation) -> Result<()>| {
        let procedure =
            Procedure::new(name, body).with_input("words", Type::String).with_optional_input("top", Type::Int);
        procedure.with_outputs(&[key_column, ("text", Type::String), ("score", Type::Float)])
    };
    let declare_query = |EntityNames { entity, procedure_suffix, column }| {
        Procedure::new(&format!("db.index.fulltext.{procedure_suffix}"), move |call| query_index(call, entity))
            .with_input("index", Type::String)
            .with_input("query", Type::String)
            .with_optional_input("options", Type::Map)
            .with_outputs(&[column, ("score", Type::Float)])
    };
    let searches = [
        declare_search("search_documents", ("node", Type::Node), search_documents),
        declare_search("search_articles", ("article", Type::String), search_articles),
    ];
    searches.into_iter().chain(ENTITIES.map(declare_query)).collect()
}

fn create_article_source(graph: &Graph) -> TextSource<'_> {
    let store = graph.batch_store(ARTICLES);
    TextSource::from_articles(store, move |batch_index, sink| {
        read_article_batch(store, batch_index)?.iter().try_for_each(|article| sink.add_text(batch_index, &article.text))
    })
}

/// Stores the index of the articles that have changed. Until then, each process indexes them at its first search.
pub fn index_articles(graph: &mut Graph, context: &ExecutionContext) -> Result<()> {
    graph.merge_text_index(&create_article_source(&graph.clone()), context)
}

/// Searches `source` for the arguments `words` and `top`.
fn search_words(call: &Invocation, source: &TextSource) -> Result<Vec<SearchHit>> {
    let (words, top) =
        (call.arguments[0].as_str().unwrap_or_default(), call.get_count_argument(1, "top", DEFAULT_TOP_K)?);
    search_index(&call.graph.open_text_index(source, call.context)?, &parse_words(words), top, call.context)
}

fn missing_text_error() -> Error {
    Error::damaged("a full-text index refers to a missing text")
}

fn search_documents(call: &mut Invocation) -> Result<()> {
    let build_row = |SearchHit { text, score }| {
        let document = *call.graph.get_documents(text.id)?.get(text.part).ok_or_else(missing_text_error)?;
        Ok(vec![Datum::Node(text.id), document.text.into(), Datum::Float(score)])
    };
    let rows = search_words(call, &TextSource::from_documents(call.graph))?
        .into_iter()
        .map(build_row)
        .collect::<Result<Vec<_>>>()?;
    call.emit_all(rows)
}

fn search_articles(call: &mut Invocation) -> Result<()> {
    let (hits, context) = (search_words(call, &create_article_source(call.graph))?, call.context);
    let store = call.graph.batch_store(ARTICLES);
    let ranked_hits = hits.iter().enumerate().sorted_by_key(|(_, hit)| hit.text).collect_vec();
    let build_rows = |batch_hits: &[(usize, &SearchHit)]| {
        context.check_cancelled()?;
        let articles = read_article_batch(store, batch_hits[0].1.text.id)?;
        let build_row = |&(rank, hit): &(usize, &SearchHit)| {
            let article = articles.get(hit.text.part).ok_or_else(missing_text_error)?;
            Ok((rank, vec![article.id.as_str().into(), article.text.as_str().into(), Datum::Float(hit.score)]))
        };
        batch_hits.iter().map(build_row).collect::<Result<Vec<_>>>()
    };
    let rows =
        ranked_hits.par_chunk_by(|a, b| a.1.text.id == b.1.text.id).map(build_rows).collect::<Result<Vec<_>>>()?;
    call.emit_all(rows.into_iter().flatten().sorted_by_key(|(rank, _)| *rank).map(|(_, row)| row))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct QueryOptions {
    skip: usize,
    limit: Option<usize>,
}

fn query_index(call: &mut Invocation, entity: EntityKind) -> Result<()> {
    let QueryOptions { skip, limit } = call.parse_options_argument(2)?;
    let (graph, [Datum::String(name), Datum::String(text), _]) = (call.graph, call.arguments) else { return Ok(()) };
    let index = find_index(graph, name, "FULLTEXT", entity)?;
    let fields = index.keys.iter().map(|&key| graph.catalog().keys.get_name(key)).collect_vec();
    let reader = graph.open_text_index(&TextSource::from_properties(graph, index), call.context)?;
    let hits = search_index(
        &reader,
        &parse_query(text, &fields),
        skip.saturating_add(limit.unwrap_or(usize::MAX)),
        call.context,
    )?;
    call.emit_all(hits.into_iter().skip(skip).map(|hit| build_scored_row(entity, hit.text.id, hit.score)))
}
