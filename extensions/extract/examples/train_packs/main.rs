//! Trains the models of the four packs, writes their bundle, and prints the figures of docs/extract-models.md.
//!
//!     cargo run --release --example train_packs -- DATA extensions/extract/src/packs/models.safetensors [CHECKPOINT]
//!
//! DATA holds the corpora that the model card lists. If the file CHECKPOINT exists, the network is read from it, and
//! otherwise it is trained and written there.

mod articles;
mod corpora;
mod network;
mod stacking;

use std::path::{Path, PathBuf};

use surmise_common::{Error, Result};
use surmise_ext_extract::{GENERAL_ARTICLE_MODEL, RulePack};
use surmise_extract::pretraining::{BUCKET_COUNT, WordKey, sparse_dot};
use surmise_extract::{Article, ArticleModel, CandidateExample, Candidates, SentenceScore, Stance};
use surmise_kernels::hash_to_unit_interval;
use surmise_tensors::TensorRecord;

use articles::{LabelledPair, fit_article_model, list_pairs};
use corpora::{AbstractCorpus, Corpus, MIX_TEMPLATES, TEMPLATES, read_abstracts};
use network::{MultiTaskNetwork, Task, TaskData};
use stacking::{LabelledSet, Stacker, fit_ngram_weights};

/// The labels of each pack's source and target, and the name of its file in the corpus of Nicholson et al.
const PACK_LABELS: [[&str; 2]; 4] =
    [["Disease", "Gene"], ["Chemical", "Disease"], ["Chemical", "Gene"], ["Gene", "Gene"]];
const NICHOLSON_NAMES: [&str; 4] = ["DaG", "CtD", "CbG", "GiG"];

const DRUGPROT_BINDING: [&str; 9] = [
    "INHIBITOR",
    "ACTIVATOR",
    "AGONIST",
    "ANTAGONIST",
    "SUBSTRATE",
    "DIRECT-REGULATOR",
    "AGONIST-ACTIVATOR",
    "AGONIST-INHIBITOR",
    "SUBSTRATE_PRODUCT-OF",
];
const BIORED_ASSOCIATIONS: [&str; 3] = ["Association", "Positive_Correlation", "Negative_Correlation"];

/// The fraction of the articles of DrugProt and BioInfer that only the mix learns from.
const HELD_OUT_FRACTION: f32 = 0.15;
/// The numbers of examples in each epoch of the network, for each pack's votes and templates, and for BC5CDR.
const VOTE_EPOCH_SIZE: usize = 6000;
const TEMPLATE_EPOCH_SIZE: usize = 400;
const BC5CDR_EPOCH_SIZE: usize = 3000;
const NGRAM_VARIANCE: f32 = 0.1;
const BC5CDR_FOLD_COUNT: usize = 4;
/// No corpus annotates binding or interaction for whole abstracts at scale, so those packs trust the general model half.
const BORROWED_ARTICLE_MODEL_WEIGHT: f32 = 0.5;

fn is_held_out(example: &CandidateExample) -> bool {
    hash_to_unit_interval(0, example.group) < HELD_OUT_FRACTION
}

fn train_network(data: &Path, abstracts: &[Article]) -> Result<Vec<u8>> {
    let (drugprot, bioinfer) = (
        Corpus::from_table(&data.join("drugprot/train.tsv.gz"))?,
        Corpus::from_table(&data.join("bioinfer/train.tsv.gz"))?,
    );
    let unlabelled = Corpus::from_table(&data.join("nicholson2022/DaG.unlabelled.tsv.gz"))?;
    let bc5cdr = AbstractCorpus::from_file(&data.join("bc5cdr/train.pubtator"), ["Chemical", "Disease"])?.corpus;
    let mut texts = Vec::from_iter(
        [abstracts, &drugprot.articles, &bioinfer.articles, &unlabelled.articles, &bc5cdr.articles]
            .into_iter()
            .flatten()
            .map(|article| &article.text),
    );
    texts.sort_by_key(|text| surmise_extract::hash_sentence(text));
    texts.dedup();

    let drugprot_examples = drugprot.build_examples(RulePack::Binds, &DRUGPROT_BINDING)?;
    let drugprot_targets =
        drugprot_examples.iter().zip(drugprot.relations.iter().flatten()).map(|(example, relation)| {
            let targets = [
                (Task::DrugProtBinding, example.label == Some(true)),
                (Task::DrugProtRegulation, relation.starts_with("INDIRECT")),
                (Task::DrugProtPartOrProduct, relation.ends_with("-OF")),
            ];
            (example, targets.map(|(task, target)| (task, f32::from(target))).to_vec())
        });
    let mut bioinfer_examples = bioinfer.build_examples(RulePack::Interacts, &["interacts"])?;
    bioinfer_examples.retain(|example| !is_held_out(example));
    let bc5cdr_examples = bc5cdr.build_examples(RulePack::Treats, &["CID"])?;
    let mut tasks = vec![
        TaskData::new(RulePack::Binds, drugprot_targets.filter(|(example, _)| !is_held_out(example)), None),
        TaskData::from_labels(RulePack::Interacts, Task::BioInfer, &bioinfer_examples, None),
        TaskData::from_labels(
            RulePack::Treats,
            Task::ChemicalInducesDisease,
            &bc5cdr_examples,
            Some(BC5CDR_EPOCH_SIZE),
        ),
    ];
    for pack in RulePack::ALL {
        let mut examples = AbstractCorpus::new(abstracts.to_vec(), "", PACK_LABELS[pack as usize])?
            .corpus
            .build_examples(pack, &[])?;
        match pack {
            RulePack::Associates => examples.extend(unlabelled.build_examples(pack, &[])?),
            RulePack::Treats => examples.extend_from_slice(&bc5cdr_examples),
            RulePack::Binds | RulePack::Interacts => {}
        }
        let (rules, _) = pack.apply_text_rules(&[], &Candidates::default())?;
        let templates = Corpus::from_templates(TEMPLATES, pack).build_examples(pack, &["1"])?;
        tasks.push(TaskData::from_votes(pack, &examples, &rules, VOTE_EPOCH_SIZE));
        tasks.push(TaskData::from_labels(pack, Task::Templates(pack), &templates, Some(TEMPLATE_EPOCH_SIZE)));
    }
    MultiTaskNetwork::train(&Vec::from_iter(texts.into_iter().map(|text| WordKey::from_text(text))), &tasks)
}

/// Fits the article model of relations that have no pack to BC5CDR, on the held-out logits of an n-gram classifier.
fn train_general_article_model(data: &Path) -> Result<ArticleModel> {
    let read_split = |name: &str| {
        let abstracts =
            AbstractCorpus::from_file(&data.join(format!("bc5cdr/{name}.pubtator")), ["Chemical", "Disease"])?;
        Ok::<_, Error>((abstracts.corpus.build_examples(RulePack::Treats, &["CID"])?, abstracts))
    };
    let score_example = |weights: &[f32], example: &CandidateExample| {
        let (logit, stance) = (weights[BUCKET_COUNT] + sparse_dot(weights, &example.features), example.analysis.stance);
        SentenceScore { logit, stance, effect: None, refutes: stance == Stance::Denied }.apply_denial()
    };
    let ((training, training_abstracts), (development, development_abstracts)) =
        (read_split("train")?, read_split("dev")?);
    let get_fold = |example: &CandidateExample| example.group as usize % BC5CDR_FOLD_COUNT;
    let fit_fold =
        |fold| fit_ngram_weights(training.iter().filter(|example| get_fold(example) != fold), NGRAM_VARIANCE / 2.0);
    let weights_by_fold = (0..=BC5CDR_FOLD_COUNT).map(fit_fold).collect::<Result<Vec<_>>>()?;
    let scores =
        Vec::from_iter(training.iter().map(|example| score_example(&weights_by_fold[get_fold(example)], example)));
    let model = fit_article_model(&list_pairs(&training_abstracts, &scores, &["CID"])?, true)?;
    let scores =
        Vec::from_iter(development.iter().map(|example| score_example(&weights_by_fold[BC5CDR_FOLD_COUNT], example)));
    articles::report_accuracy("BC5CDR, with labels", &model, &list_pairs(&development_abstracts, &scores, &["CID"])?);
    Ok(model)
}

fn train_pack(
    pack: RulePack,
    data: &Path,
    abstracts: &[Article],
    network: &MultiTaskNetwork,
    general_model: &ArticleModel,
) -> Result<surmise_extract::PackModel> {
    let labels = PACK_LABELS[pack as usize];
    let tune = Corpus::from_table(&data.join(format!("nicholson2022/{}.tune.tsv", NICHOLSON_NAMES[pack as usize])))?;
    let labelled_abstracts =
        Corpus::from_abstract_labels(pack, &AbstractCorpus::new(abstracts.to_vec(), "", labels)?.corpus);
    let corpora = [
        ("Nicholson et al.", tune),
        ("templates", Corpus::from_templates(TEMPLATES, pack)),
        ("mix templates", Corpus::from_templates(MIX_TEMPLATES, pack)),
        ("abstracts", labelled_abstracts),
    ];
    let build_set = |(name, corpus): &(&'static str, Corpus)| {
        Ok(LabelledSet { name, examples: corpus.build_examples(pack, &["1"])?, has_own_bias: false })
    };
    let mut sets = corpora.iter().map(build_set).collect::<Result<Vec<_>>>()?;
    let mut stacker = Stacker {
        pack,
        network,
        tasks: vec![Task::Votes(pack), Task::Templates(pack)],
        rules: pack.apply_text_rules(&[], &Candidates::default())?.0,
        base_ngram_weights: vec![0.0; BUCKET_COUNT],
    };
    let mut add_corpus = |name: &'static str, relations: &[&str], tasks: &[Task]| {
        let corpus = Corpus::from_table(&data.join(name.to_lowercase()).join("train.tsv.gz"))?;
        let (examples, training): (Vec<_>, Vec<_>) =
            corpus.build_examples(pack, relations)?.into_iter().partition(is_held_out);
        stacker.base_ngram_weights = fit_ngram_weights(&training, NGRAM_VARIANCE)?;
        stacker.tasks.extend(tasks);
        sets.push(LabelledSet { name, examples, has_own_bias: true });
        Ok::<_, Error>(())
    };
    match pack {
        RulePack::Associates => {}
        RulePack::Treats => stacker.tasks.push(Task::ChemicalInducesDisease),
        RulePack::Binds => add_corpus(
            "DrugProt",
            &DRUGPROT_BINDING,
            &[Task::DrugProtBinding, Task::DrugProtRegulation, Task::DrugProtPartOrProduct],
        )?,
        RulePack::Interacts => add_corpus("BioInfer", &["interacts"], &[Task::BioInfer])?,
    }
    let mut model = stacker
        .fit(&sets, ArticleModel { regression_weight: BORROWED_ARTICLE_MODEL_WEIGHT, ..general_model.clone() })?;
    let relations: &[&str] = match pack {
        RulePack::Associates => &BIORED_ASSOCIATIONS,
        RulePack::Treats => &["Negative_Correlation"],
        RulePack::Binds | RulePack::Interacts => return Ok(model),
    };
    let list_split = |name: &str| -> Result<Vec<LabelledPair>> {
        let abstracts = AbstractCorpus::from_file(&data.join(format!("biored/{name}.pubtator")), labels)?;
        let examples = abstracts.corpus.build_examples(pack, relations)?;
        list_pairs(&abstracts, &model.score_examples(&examples, &stacker.rules)?, relations)
    };
    let (training, development) = (list_split("train")?, list_split("dev")?);
    model.article_model = fit_article_model(&training, false)?;
    articles::report_accuracy(&format!("BioRED, `{}`", pack.get_name()), &model.article_model, &development);
    Ok(model)
}

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args_os().skip(1).map(PathBuf::from));
    let [data, output, checkpoint @ ..] = &arguments[..] else {
        return Err(Error::query("usage: train_packs DATA OUTPUT [CHECKPOINT]"));
    };
    let abstracts = read_abstracts(&data.join("pubmed/abstracts.pubtator.gz"))?;
    let network_bytes = match checkpoint.first().filter(|path| path.exists()) {
        Some(path) => std::fs::read(path)?,
        None => train_network(data, &abstracts)?,
    };
    checkpoint.iter().try_for_each(|path| std::fs::write(path, &network_bytes))?;
    let (network, general_model) = (MultiTaskNetwork::from_bytes(&network_bytes)?, train_general_article_model(data)?);
    let mut bundle = TensorRecord::default();
    bundle.put_metadata(GENERAL_ARTICLE_MODEL, &general_model)?;
    for pack in RulePack::ALL {
        train_pack(pack, data, &abstracts, &network, &general_model)?.write_to(pack.get_name(), &mut bundle)?;
    }
    Ok(std::fs::write(output, bundle.to_bytes()?)?)
}
