//! `LABEL CANDIDATE`. Labels are stored by candidate id, separately from the derived stages, so they survive a rebuild.

use std::collections::{BTreeMap, BTreeSet};

use surmise_common::{Error, ExecutionContext, Result};
use surmise_query::datum::Datum;
use surmise_query::lookup::parse_canonical_integer;
use surmise_storage::Graph;

use crate::batches::{BatchId, Stage};
use crate::definition::Extractor;
use crate::imported::{ImportedCandidate, parse_article_id};
use crate::records::Stored;
use crate::stages::ExtractionPipeline;
use crate::stores::{ARTICLES, ManualLabels, imported_store_name, read_article_batch};

/// Converts an article or candidate id, which a statement may write as an integer, to a string.
pub(crate) fn datum_to_id(id: &Datum, statement_name: &str) -> Result<String> {
    match id {
        Datum::Int(number) => Ok(number.to_string()),
        Datum::String(text) => Ok(text.to_string()),
        _ => Err(id.make_type_error(statement_name, "an id that is a string or an integer")),
    }
}

/// Converts a candidate id to a query value: an integer if `id` parses as one, else a string.
pub(crate) fn id_to_datum(id: String) -> Datum {
    parse_canonical_integer(&id).map_or_else(|| id.into(), Datum::Int)
}

pub(crate) fn label_candidate(
    name: &str,
    id: &Datum,
    label: &Datum,
    graph: &mut Graph,
    context: &ExecutionContext,
) -> Result<()> {
    let label = match label {
        Datum::Null => None,
        Datum::Bool(value) => Some(*value),
        other => return Err(other.make_type_error("a label", "true, false or null")),
    };
    let id = datum_to_id(id, "LABEL CANDIDATE")?;
    let pipeline = ExtractionPipeline::new(graph, Extractor::get_by_name(graph, name)?, context)?;
    for batch_id in find_batches(name, &id, graph)? {
        let batch = pipeline.load_batch(batch_id)?;
        for row in 0..batch.len() {
            context.check_cancelled()?;
            if batch.candidate_id(row) == id {
                return add_labels(name, batch_id, [(id, label)].into(), graph);
            }
        }
    }
    Err(Error::query(format!(
        "the extractor `{name}` has no candidate {id:?}. CALL candidates('{name}') lists the ids"
    )))
}

/// Returns the batches that may hold the candidate `id`. The index has only hashes, so some may not.
fn find_batches(extractor: &str, id: &str, graph: &Graph) -> Result<Vec<BatchId>> {
    Ok(match parse_article_id(id) {
        Some(article) => {
            graph.batch_store(ARTICLES).find_batches_by_key(article)?.into_iter().map(BatchId::Articles).collect()
        }
        None => graph
            .batch_store(&imported_store_name(extractor))
            .find_batches_by_key(id)?
            .into_iter()
            .map(BatchId::Imported)
            .collect(),
    })
}

fn add_labels(extractor: &str, batch_id: BatchId, new_labels: ManualLabels, graph: &mut Graph) -> Result<()> {
    let store_name = Stage::Labels.store_name(extractor);
    let mut labels = ManualLabels::read_batch(graph.batch_store(&store_name), batch_id.storage_index())?;
    labels.extend(new_labels);
    let label_count = labels.len();
    graph.put_batch(&store_name, batch_id.storage_index(), labels.into_batch(0, label_count)?)
}

/// Stores each of `labels` in the batch of its article or imported candidate, even if the current names and aliases do
/// not generate its candidate.
pub(crate) fn restore_labels(
    extractor: &str,
    labels: ManualLabels,
    graph: &mut Graph,
    context: &ExecutionContext,
) -> Result<()> {
    let mut labels_by_batch: BTreeMap<BatchId, ManualLabels> = BTreeMap::new();
    for (id, label) in labels {
        for batch_id in find_batches(extractor, &id, graph)? {
            labels_by_batch.entry(batch_id).or_default().insert(id.clone(), label);
        }
    }
    for (batch_id, mut labels) in labels_by_batch {
        context.check_cancelled()?;
        let keys: BTreeSet<String> = match batch_id {
            BatchId::Articles(index) => {
                read_article_batch(graph.batch_store(ARTICLES), index)?.into_iter().map(|article| article.id).collect()
            }
            BatchId::Imported(index) => {
                let store = graph.batch_store(&imported_store_name(extractor));
                Vec::<ImportedCandidate>::read_batch(store, index)?.into_iter().map(|candidate| candidate.id).collect()
            }
        };
        labels.retain(|id, _| keys.contains(parse_article_id(id).unwrap_or(id)));
        add_labels(extractor, batch_id, labels, graph)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use surmise_extract::Article;
    use surmise_storage::Store;

    use super::*;

    #[test]
    fn restored_label_is_not_copied_to_a_batch_whose_key_only_collides() {
        let context = ExecutionContext::default();
        let mut transaction = Store::in_memory(false).begin_transaction(context.clone()).unwrap();
        let graph = transaction.graph_for_write().unwrap();
        for (id, batch_index) in [("a", 0), ("b", 1)] {
            let articles = vec![Article::from_sentence(id.to_owned(), "Text".to_owned())];
            graph.put_batch(ARTICLES, batch_index, articles.into_batch(0, 1).unwrap()).unwrap();
            graph.set_batch_key(ARTICLES, "a", batch_index, true).unwrap();
        }
        let labels = ManualLabels::from([("~a:0123456789ab".to_owned(), Some(true))]);
        restore_labels("x", labels.clone(), graph, &context).unwrap();
        let store = graph.batch_store(&Stage::Labels.store_name("x"));
        let stored =
            [0, 1].map(|index| ManualLabels::read_batch(store, BatchId::Articles(index).storage_index()).unwrap());
        assert_eq!(stored, [labels, ManualLabels::new()]);
    }
}
