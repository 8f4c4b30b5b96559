//! An extractor with a transformer, from the pretrained model's files to predictions in a reopened database.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;
use surmise_kernels::{create_rng, sample_normal_vector};
use surmise_tensors::{Tensor, TensorRecord};

use crate::extract::CREATE_NODES;
use crate::extract_supervision::{COUNT_BY_PHRASE, build_news_statements};
use crate::support::TestDirectory;

const VOCABULARY: [&str; 12] =
    ["[UNK]", "[CLS]", "[SEP]", "@", "#", "gene", "disease", "causes", "spares", "today", "joined", "employed"];
const HIDDEN_SIZE: usize = 16;
const MAX_TOKENS: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum ModelLayout {
    Bert,
    /// Its embeddings are narrower than its layers, and its activation is `gelu_new`.
    Electra,
    /// Like BioBERT: no `model_type`, a `vocab.txt`, and a `pytorch_model.bin` from before PyTorch 1.6.
    LegacyPytorch,
    /// A RoBERTa classifier that predicts entailment if the text has "joined" or "employed".
    Entailment,
}

struct Parameter {
    name: String,
    shape: Vec<usize>,
    values: Vec<f32>,
}

/// Returns the parameters of a transformer with one layer.
fn create_parameters(layout: ModelLayout) -> Vec<Parameter> {
    let embedding_size = if layout == ModelLayout::Electra { HIDDEN_SIZE / 2 } else { HIDDEN_SIZE };
    let dense = ["attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"];
    let dense =
        dense.into_iter().chain(["intermediate.dense", "output.dense"]).map(|name| (name, vec![HIDDEN_SIZE; 2]));
    let norms = ["attention.output.LayerNorm", "output.LayerNorm"].map(|name| (name, vec![HIDDEN_SIZE]));
    let mut modules =
        Vec::from_iter(dense.chain(norms).map(|(name, shape)| (format!("encoder.layer.0.{name}"), shape)));
    let mut add_module = |name: &str, shape: &[usize]| modules.push((name.to_owned(), shape.to_vec()));
    add_module("embeddings.word_embeddings", &[VOCABULARY.len(), embedding_size]);
    add_module("embeddings.position_embeddings", &[MAX_TOKENS, embedding_size]);
    add_module("embeddings.LayerNorm", &[embedding_size]);
    add_module("classifier.dense", &[HIDDEN_SIZE; 2]);
    add_module("classifier.out_proj", &[2, HIDDEN_SIZE]);
    if layout == ModelLayout::Electra {
        add_module("embeddings_project", &[HIDDEN_SIZE, embedding_size]);
    }
    let (rng, mut parameters) = (&mut create_rng(0, 0), Vec::new());
    for (module, shape) in modules {
        let (count, mut bias) = (shape.iter().product(), vec![0.0; shape[0]]);
        let values = match module.rsplit('.').next().unwrap() {
            "LayerNorm" => vec![1.0; count],
            _ if layout != ModelLayout::Entailment => sample_normal_vector(rng, count, 0.25),
            // Only the two words have an embedding. Uniform attention carries it to the first token.
            "word_embeddings" => {
                (0..count).map(|index| f32::from(index >= 10 * HIDDEN_SIZE && index % HIDDEN_SIZE == 0)).collect()
            }
            "value" | "dense" => (0..count).map(|index| f32::from(index % (HIDDEN_SIZE + 1) == 0)).collect(),
            "out_proj" => {
                bias[1] = 4.0;
                (0..count).map(|index| 8.0 * f32::from(index == 0)).collect()
            }
            _ => vec![0.0; count],
        };
        parameters.push(Parameter { name: format!("{module}.bias"), shape: vec![shape[0]], values: bias });
        parameters.push(Parameter { name: format!("{module}.weight"), shape, values });
    }
    parameters
}

/// Encodes `parameters` as `torch.save` did before PyTorch 1.6: five pickles, then the storages.
fn encode_legacy_pytorch(parameters: &[Parameter]) -> Vec<u8> {
    let string = |text: &str| [b"X", &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat();
    let integer = |value: &usize| [b"J", &(*value as u32).to_le_bytes()[..]].concat();
    let tuple = |values: &[usize]| [b"(".to_vec(), values.iter().flat_map(integer).collect(), b"t".to_vec()].concat();
    let mut bytes = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.\x80\x02M\xe9\x03.\x80\x02}.".to_vec();
    bytes.extend(b"\x80\x02ccollections\nOrderedDict\n)R(");
    for Parameter { name, shape, values } in parameters {
        let strides = [&shape[1..], &[1]].concat();
        bytes.extend([string(name), b"ctorch._utils\n_rebuild_tensor_v2\n((".to_vec(), string("storage")].concat());
        bytes
            .extend([b"ctorch\nFloatStorage\n".to_vec(), string(name), string("cpu"), integer(&values.len())].concat());
        bytes.extend([b"NtQK\0".to_vec(), tuple(shape), tuple(&strides), b"\x89}tR".to_vec()].concat());
    }
    bytes.extend(b"u.\x80\x02](");
    bytes.extend(parameters.iter().flat_map(|parameter| string(&parameter.name)).chain(*b"e."));
    for Parameter { values, .. } in parameters {
        bytes.extend(
            (values.len() as u64).to_le_bytes().into_iter().chain(values.iter().flat_map(|value| value.to_le_bytes())),
        );
    }
    bytes
}

/// Writes a model with one layer to `directory`.
pub fn write_model(directory: &Path, layout: ModelLayout) {
    let parameters = create_parameters(layout);
    let write_file = |name: &str, content: &[u8]| std::fs::write(directory.join(name), content).unwrap();
    let mut config = json!({"num_attention_heads": 2, "num_hidden_layers": 1, "hidden_act": "gelu"});
    match layout {
        ModelLayout::Bert => config["model_type"] = json!("bert"),
        ModelLayout::Electra => (config["model_type"], config["hidden_act"]) = (json!("electra"), json!("gelu_new")),
        ModelLayout::Entailment => {
            (config["model_type"], config["id2label"]) = (json!("roberta"), json!({"0": "entailment", "1": "neutral"}))
        }
        ModelLayout::LegacyPytorch => {}
    }
    std::fs::create_dir(directory).unwrap();
    write_file("config.json", config.to_string().as_bytes());
    if layout == ModelLayout::LegacyPytorch {
        write_file("vocab.txt", VOCABULARY.join("\n").as_bytes());
        return write_file("pytorch_model.bin", &encode_legacy_pytorch(&parameters));
    }
    let token_ids: BTreeMap<&str, u32> = VOCABULARY.into_iter().zip(0..).collect();
    let tokenizer = json!({
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {"type": "WordLevel", "unk_token": "[UNK]", "vocab": token_ids},
    });
    let mut tensors = TensorRecord::default();
    for Parameter { name, shape, values } in parameters {
        tensors.put_tensor(name, Tensor { shape, ..Tensor::from_values(values) });
    }
    write_file("tokenizer.json", tokenizer.to_string().as_bytes());
    write_file("model.safetensors", &tensors.to_bytes().unwrap());
}

#[test]
fn description_teaches_a_relation_and_retraining_needs_no_teacher() {
    let directory = TestDirectory::new();
    write_model(&directory.join("nli"), ModelLayout::Entailment);
    write_model(&directory.join("bert"), ModelLayout::Bert);
    let run = |script: &str| directory.run_cli(&["db", "--format", "tsv"], script);
    let create = |description| {
        format!("CREATE EXTRACTOR x FOR (:Person)-[:WORKS_FOR]->(:Firm) OPTIONS {{description: '{description}'}}")
    };
    run(&create("{source} works")).assert_fails(&["{target}"]);
    run(&format!("{}; {}", build_news_statements(&directory), create("{source} works for {target}"))).expect_success();
    run("TRAIN EXTRACTOR x OPTIONS {teacher: './bert'}").assert_fails(&["`entailment`"]);
    run("TRAIN EXTRACTOR x OPTIONS {teacher: './nli', teacher_sample: 100}").expect_success();
    std::fs::remove_dir_all(directory.join("nli")).unwrap();
    run("TRAIN EXTRACTOR x").expect_success();
    assert_eq!(run(COUNT_BY_PHRASE).expect_success(), "phrase\tcount(*)\n0\t50\n1\t50\n");
}

#[test]
fn encoder_learns_from_labels_and_scores_new_text_after_reopening() {
    [ModelLayout::Bert, ModelLayout::Electra, ModelLayout::LegacyPytorch].into_iter().for_each(assert_encoder_learns);
}

fn assert_encoder_learns(layout: ModelLayout) {
    let directory = TestDirectory::new();
    write_model(&directory.join("bert"), layout);
    let rows = (0..1200).map(|index| {
        let (verb, label) = if index % 2 == 0 { ("causes", 1) } else { ("spares", 0) };
        format!("D2\t1\tARV1 {verb} gout {}{index}\t12\t16\t0\t4\t{label}\n", "today ".repeat(index % 5))
    });
    let header = "source\ttarget\ttext\tsource_start\tsource_end\ttarget_start\ttarget_end\tlabel\n";
    directory.write_file("candidates.tsv", header.to_owned() + &String::from_iter(rows));
    // Without rules and n-grams, only the encoder can tell the classes apart.
    let train = "CREATE EXTRACTOR x FOR (:Disease)-[:DaG]->(:Gene); IMPORT CANDIDATES FOR x FROM 'candidates.tsv';
        TRAIN EXTRACTOR x OPTIONS {encoder: './bert', classifier: 'none', cutoff: 0}";
    directory.run_cli(&["db"], &format!("{CREATE_NODES}; {train}")).expect_success();
    std::fs::remove_dir_all(directory.join("bert")).unwrap();

    let query = "UNWIND ['ARV2 causes asthma today', 'ARV2 spares asthma today'] AS text
        EXTRACT ()-[e:DaG]->() FROM text RETURN e.probability AS probability";
    let rows = directory.run_cli(&["db", "--read-only", "--format", "jsonl"], query).parse_json_lines();
    let probabilities = Vec::from_iter(rows.iter().map(|row| row["probability"].as_f64().unwrap()));
    assert!(probabilities[0] > 0.55 && probabilities[1] < 0.45, "{probabilities:?}");
}
