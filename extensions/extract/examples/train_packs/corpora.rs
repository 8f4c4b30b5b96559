//! Reads the training corpora as candidates with labels.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use surmise_common::{ExecutionContext, Result};
use surmise_ext_extract::RulePack;
use surmise_extract::{
    Article, ArticleEntry, CandidateExample, CandidateGenerator, CandidateView, Candidates, EntityIndex,
    ExampleBuilder, Format, LinkedMention, MentionLinker, Span, hash_sentence, read_articles,
};

/// Plain sentences for the network and the mix, and for the mix alone.
pub const TEMPLATES: &str = include_str!("templates.txt");
pub const MIX_TEMPLATES: &str = include_str!("mix_templates.txt");
/// Each template is also used after each of these.
const TEMPLATE_PREFIXES: [&str; 3] = ["", "We show that ", "In this work, "];
/// Labels that a language model gave to sentences of the abstracts: pack, PMID, the sentence's length and the
/// offsets of the mentions in it, in characters, and the label.
const ABSTRACT_LABELS: &str = include_str!("abstract_labels.tsv");

/// Candidates with a target for each.
#[derive(Default)]
pub struct Corpus {
    pub articles: Vec<Article>,
    pub candidates: Candidates,
    /// The annotated relation of each candidate. `None` if it is unlabelled.
    pub relations: Vec<Option<String>>,
}

pub fn read_text(path: &Path) -> Result<String> {
    let (mut file, mut text) = (std::fs::File::open(path)?, String::new());
    match path.extension().is_some_and(|extension| extension == "gz") {
        true => flate2::read::MultiGzDecoder::new(file).read_to_string(&mut text)?,
        false => file.read_to_string(&mut text)?,
    };
    Ok(text)
}

pub fn read_abstracts(path: &Path) -> Result<Vec<Article>> {
    let mut articles = Vec::new();
    let mut sink = |entry: ArticleEntry| entry.article.map(|article| articles.push(article));
    read_articles(Format::PubTator, &mut read_text(path)?.as_bytes(), &mut sink)?;
    Ok(articles)
}

impl Corpus {
    fn push_sentence(&mut self, article: &str, text: &str, mentions: [Span; 2], relation: Option<&str>) {
        let [source, target] = mentions.map(|span| LinkedMention { span, node: 0 });
        self.candidates.push_imported(self.articles.len(), text, source, target);
        self.articles.push(Article::from_sentence(article.to_owned(), text.to_owned()));
        self.relations.push(relation.map(str::to_owned));
    }

    /// Reads a table of candidates, whose relation is in the column `relation` or `label`, if any.
    pub fn from_table(path: &Path) -> Result<Self> {
        let (table, mut corpus) = (read_text(path)?, Self::default());
        let header = Vec::from_iter(table.lines().next().unwrap_or_default().split('\t'));
        for line in table.lines().skip(1) {
            let cells: HashMap<&str, &str> = header.iter().copied().zip(line.split('\t')).collect();
            let find_span = |role: &str| {
                let [start, end] = ["start", "end"].map(|bound| cells[&*format!("{role}_{bound}")].parse().ok());
                Span::from_char_offsets(cells["text"], start?, end?)
            };
            if let [Some(source), Some(target)] = ["source", "target"].map(find_span) {
                let relation = cells.get("relation").or(cells.get("label")).copied();
                corpus.push_sentence(
                    cells.get("article").unwrap_or(&cells["text"]),
                    cells["text"],
                    [source, target],
                    relation,
                );
            }
        }
        Ok(corpus)
    }

    /// Returns the sentences of `templates` for `pack`, with the relation `1` or `0`.
    pub fn from_templates(templates: &str, pack: RulePack) -> Self {
        let section = templates.split_once(&format!("[{}]\n", pack.get_name())).expect("the pack has templates").1;
        let mut corpus = Self::default();
        for (sign, template) in section.lines().map_while(|line| line.split_once(' ')) {
            for text in TEMPLATE_PREFIXES.map(|prefix| format!("{prefix}{template}")) {
                let mentions = ["S", "T"].map(|marker| {
                    let word = surmise_common::iter_word_ranges(&text).find(|word| text[word.clone()] == *marker);
                    word.map(|word| Span::new(word.start, word.end)).expect("a template has both mentions")
                });
                corpus.push_sentence(template, &text, mentions, Some(if sign == "+" { "1" } else { "0" }));
            }
        }
        corpus
    }

    /// Returns the sentences of `abstracts` that abstract_labels.tsv labels for `pack`.
    pub fn from_abstract_labels(pack: RulePack, abstracts: &Self) -> Self {
        let rows = ABSTRACT_LABELS
            .lines()
            .filter_map(|line| line.strip_prefix(pack.get_name())?.trim_start().rsplit_once('\t'));
        let (labels, mut corpus): (HashMap<&str, &str>, _) = (rows.collect(), Self::default());
        for row in 0..abstracts.candidates.rows.len() {
            let view = abstracts.get_view(row);
            let [source, target] = [view.source, view.target].map(|mention| mention.span.to_char_offsets(view.text)[0]);
            if let Some(label) =
                labels.get(&*format!("{}\t{}\t{source}\t{target}", view.article.id, view.text.chars().count()))
            {
                corpus.push_sentence(&view.article.id, view.text, [view.source.span, view.target.span], Some(label));
            }
        }
        corpus
    }

    pub fn get_view(&self, row: usize) -> CandidateView<'_> {
        self.candidates.get_view(&self.articles, row)
    }

    /// Returns an example for each candidate, with the votes of `pack`. It is positive if it has one of `relations`.
    pub fn build_examples(&self, pack: RulePack, relations: &[&str]) -> Result<Vec<CandidateExample>> {
        let ((_, votes), mut builder) =
            (pack.apply_text_rules(&self.articles, &self.candidates)?, ExampleBuilder::new(true, false));
        let examples = votes.iter().zip(&self.relations).enumerate().map(|(row, (votes, relation))| {
            let view = self.get_view(row);
            let mut example = builder.build_example(&view, votes);
            example.label = relation.as_deref().map(|relation| relations.contains(&relation));
            example.group = hash_sentence(&view.article.id);
            example
        });
        Ok(examples.collect())
    }
}

/// Annotated abstracts with a node for each concept id, and the relations that each abstract asserts.
pub struct AbstractCorpus {
    pub corpus: Corpus,
    linker: MentionLinker,
    pub is_symmetric: bool,
    /// The type of each relation, by article id and ascending nodes.
    relations: BTreeMap<(String, [u32; 2]), String>,
}

impl AbstractCorpus {
    /// Reads a PubTator file with relation lines. `labels` are those of the source and the target.
    pub fn from_file(path: &Path, labels: [&str; 2]) -> Result<Self> {
        Self::new(read_abstracts(path)?, &read_text(path)?, labels)
    }

    pub fn new(articles: Vec<Article>, relation_lines: &str, labels: [&str; 2]) -> Result<Self> {
        let ids =
            articles.iter().flat_map(|article| &article.concepts).map(|concept| concept.id.trim_start_matches("MESH:"));
        let nodes: BTreeMap<&str, u32> = BTreeSet::from_iter(ids).into_iter().zip(0..).collect();
        let endpoints = labels.map(|label| {
            let mut index = EntityIndex::new(label);
            nodes.iter().for_each(|(id, node)| index.add_id(id, *node));
            Arc::new(index)
        });
        let relations = relation_lines.lines().filter_map(|line| {
            let [article, relation, first, second, ..] = Vec::from_iter(line.split('\t'))[..] else { return None };
            let (first, second) = (*nodes.get(first)?, *nodes.get(second)?);
            let key = (article.to_owned(), [first.min(second), first.max(second)]);
            relation.starts_with(char::is_alphabetic).then(|| (key, relation.to_owned()))
        });
        let (linker, is_symmetric) = (MentionLinker::new(endpoints, Arc::default()), labels[0] == labels[1]);
        let mut abstracts = Self { corpus: Corpus::default(), linker, is_symmetric, relations: relations.collect() };
        let candidates = abstracts.get_generator().generate_candidates(&articles, &ExecutionContext::default())?;
        let relations = (0..candidates.rows.len()).map(|row| {
            let view = candidates.get_view(&articles, row);
            let relation = abstracts.get_relation(view.article, [view.source.node, view.target.node]);
            (!relation_lines.is_empty()).then(|| relation.to_owned())
        });
        abstracts.corpus = Corpus { relations: relations.collect(), articles, candidates };
        Ok(abstracts)
    }

    pub fn get_generator(&self) -> CandidateGenerator<'_> {
        CandidateGenerator { linker: &self.linker, unordered: self.is_symmetric, proper_names: [false; 2] }
    }

    pub fn get_relation(&self, article: &Article, [first, second]: [u32; 2]) -> &str {
        self.relations.get(&(article.id.clone(), [first.min(second), first.max(second)])).map_or("none", String::as_str)
    }
}
