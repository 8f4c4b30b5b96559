//! The stored form of a model's side information.

use surmise_common::Result;
use surmise_tensors::{Tensor, TensorRecord, malformed_error};

use super::{read_strings, read_triples, write_triples};
use crate::side::{AFFIX_BYTES, Citation, CoMention, Literature, NameAffixes, NodeProperty, SideInformation};

pub(super) fn write_side_information<'a>(side: &'a SideInformation, record: &mut TensorRecord<'a>) {
    let affixes = Tensor::from_values(side.names.iter().flat_map(|name| name.0).flatten());
    record.put_tensor("side/names", affixes.into_rows(&[2 * AFFIX_BYTES]));
    write_triples("side/negatives", side.negatives.iter().copied(), record);

    record.put_lists("side/properties/names", side.properties.iter().map(|property| property.name.bytes()));
    for (index, property) in side.properties.iter().enumerate() {
        record.put_tensor(format!("side/properties/{index}/nodes"), Tensor::from_slice(&property.nodes));
        record.put_tensor(format!("side/properties/{index}/values"), Tensor::from_slice(&property.values));
    }

    let mentions = || side.literature.co_mentions.iter();
    write_triples("side/literature/edges", mentions().map(|mention| mention.edge), record);
    let counts = mentions().flat_map(|mention| [mention.article_count, mention.sentence_count, mention.summary_count]);
    record.put_tensor("side/literature/counts", Tensor::from_values(counts).into_rows(&[3]));
    record.put_tensor(
        "side/literature/specificities",
        Tensor::from_values(mentions().map(|mention| mention.specificity)),
    );
    record.put_lists("side/literature/articles", mentions().map(|mention| mention.citation.article.bytes()));
    record.put_lists("side/literature/sentences", mentions().map(|mention| mention.citation.sentence.bytes()));
}

pub(super) fn read_side_information(record: &TensorRecord) -> Result<SideInformation> {
    let to_affixes = |bytes: [u8; 2 * AFFIX_BYTES]| NameAffixes(bytemuck::cast(bytes));
    let read_property = |(index, name): (usize, String)| {
        let nodes: Vec<u32> = record.get_values(&format!("side/properties/{index}/nodes"))?;
        let values: Vec<f32> = record.get_values(&format!("side/properties/{index}/values"))?;
        Ok(NodeProperty { name, width: values.len() / nodes.len().max(1), nodes, values })
    };
    Ok(SideInformation {
        names: record.get_rows("side/names")?.into_iter().map(to_affixes).collect(),
        properties: read_strings("side/properties/names", record)?
            .into_iter()
            .enumerate()
            .map(read_property)
            .collect::<Result<_>>()?,
        literature: read_literature(record)?,
        negatives: read_triples("side/negatives", record)?,
    })
}

fn read_literature(record: &TensorRecord) -> Result<Literature> {
    let (edges, counts) = (read_triples("side/literature/edges", record)?, record.get_rows("side/literature/counts")?);
    let specificities: Vec<f32> = record.get_values("side/literature/specificities")?;
    let (articles, sentences) =
        (read_strings("side/literature/articles", record)?, read_strings("side/literature/sentences", record)?);
    if [counts.len(), specificities.len(), articles.len(), sentences.len()] != [edges.len(); 4] {
        return Err(malformed_error("the arrays of its literature are inconsistent"));
    }
    let to_mention = |(index, (article, sentence))| {
        let [article_count, sentence_count, summary_count]: [u32; 3] = counts[index];
        let (edge, specificity, citation) = (edges[index], specificities[index], Citation { article, sentence });
        CoMention { edge, article_count, sentence_count, summary_count, specificity, citation }
    };
    Ok(Literature { co_mentions: articles.into_iter().zip(sentences).enumerate().map(to_mention).collect() })
}
