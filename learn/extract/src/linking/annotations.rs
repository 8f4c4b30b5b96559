//! Resolves the annotations of an article, and drops those that its text contradicts.

use rustc_hash::FxHashMap;
use surmise_common::{ExecutionContext, Result};

use super::abbreviations::find_abbreviations;
use super::biomedical::is_plausible_name;
use super::{EndpointNode, EntityMention, MentionLinker};
use crate::article::Article;

impl MentionLinker {
    pub(super) fn link_annotations(&self, article: &Article, context: &ExecutionContext) -> Result<Vec<EntityMention>> {
        let resolve = |concept| {
            self.endpoints.each_ref().map(|endpoint| endpoint.resolve_concept(article, concept).unwrap_or_default())
        };
        let resolved: Vec<[&[u32]; 2]> = article.concepts.iter().map(resolve).collect();
        let mut mentions = Vec::new();
        for mention in &article.mentions {
            for (endpoint, nodes) in resolved[mention.concept as usize].into_iter().enumerate() {
                mentions.extend(
                    nodes
                        .iter()
                        .map(|&node| EntityMention { span: mention.span, entity: EndpointNode { node, endpoint } }),
                );
            }
        }
        if mentions.is_empty() {
            return Ok(mentions);
        }
        let gazetteer = self.get_gazetteer(context)?;
        let long_forms: FxHashMap<&str, _> = find_abbreviations(article)
            .into_iter()
            .map(|definition| (definition.short_form.slice_text(&article.text), definition.long_form))
            .collect();
        let is_trusted = |text: &str, entity: EndpointNode| {
            let long_form = long_forms.get(text);
            if let Some(long_form) = long_form {
                let overlapping =
                    mentions[mentions.partition_point(|mention| mention.span.end <= long_form.start)..].iter();
                let mut overlapping = overlapping.take_while(|mention| mention.span.start < long_form.end);
                if overlapping.any(|mention| mention.entity == entity) {
                    return true;
                }
            }
            // "Hazard ratio (HR)" is no gene, and a mention that is another node's name is not this node.
            let label = &self.endpoints[entity.endpoint].label;
            let named =
                gazetteer.find_by_name(text, |entry| !entry.is_learned && entry.entity.endpoint == entity.endpoint);
            long_form.and_then(|span| is_plausible_name(label, span.slice_text(&article.text))) != Some(false)
                && (named.is_empty() || named.contains(&entity))
        };
        let (mut trust_by_spelling, mut trusted) = (FxHashMap::default(), Vec::new());
        for mention in &mentions {
            context.check_cancelled()?;
            let text = mention.span.slice_text(&article.text);
            if *trust_by_spelling.entry((text, mention.entity)).or_insert_with(|| is_trusted(text, mention.entity)) {
                trusted.push(*mention);
            }
        }
        Ok(trusted)
    }
}
