//! Trains the network that the packs share, on all corpora at once.

use rand::seq::{IndexedRandom, SliceRandom};
use surmise_common::Result;
use surmise_ext_extract::RulePack;
use surmise_extract::pretraining::{
    Activations, ENCODING_SIZE, Markers, NetworkExample, NetworkTrainer, PairNetwork, WordKey,
};
use surmise_extract::{CandidateExample, LabelingFunctionInfo, Stance};
use surmise_kernels::{create_rng, dot, sigmoid};
use surmise_tensors::{Tensor, TensorRecord};

const EPOCHS: usize = 8;

/// A pack's rules give a soft target: the sigmoid of this times the sum of their votes, plus the offset.
const VOTE_WEIGHT: f32 = 0.7;
const VOTE_OFFSET: f32 = -0.7;

/// The heads of the network. Each pack also has one for its rules' votes and one for its templates.
#[derive(Clone, Copy)]
pub enum Task {
    DrugProtBinding,
    DrugProtRegulation,
    DrugProtPartOrProduct,
    BioInfer,
    ChemicalInducesDisease,
    Votes(RulePack),
    Templates(RulePack),
}

const HEAD_COUNT: usize = 5 + 2 * RulePack::ALL.len();

impl Task {
    pub fn get_head_index(self) -> usize {
        match self {
            Self::DrugProtBinding => 0,
            Self::DrugProtRegulation => 1,
            Self::DrugProtPartOrProduct => 2,
            Self::BioInfer => 3,
            Self::ChemicalInducesDisease => 4,
            Self::Votes(pack) => 5 + 2 * pack as usize,
            Self::Templates(pack) => 6 + 2 * pack as usize,
        }
    }
}

pub fn get_markers(pack: RulePack) -> Markers {
    let [disease, gene, compound] = [0, 1, 2];
    [[disease, gene], [compound, disease], [compound, gene], [gene, gene]][pack as usize]
}

pub fn sum_votes(example: &CandidateExample, rules: &[LabelingFunctionInfo]) -> f32 {
    example.votes.iter().map(|rule| if rules[*rule as usize].polarity { 1.0 } else { -1.0 }).sum()
}

/// The examples of one corpus, and how many of them an epoch draws.
pub struct TaskData {
    examples: Vec<NetworkExample>,
    epoch_size: usize,
}

impl TaskData {
    /// The network reads the affirmative form of a sentence, so denials, whose labels differ from it, are left out.
    pub fn new<'a>(
        pack: RulePack,
        examples: impl IntoIterator<Item = (&'a CandidateExample, Vec<(Task, f32)>)>,
        epoch_size: Option<usize>,
    ) -> Self {
        let examples = examples.into_iter().filter(|(example, _)| example.analysis.stance != Stance::Denied);
        let examples = Vec::from_iter(examples.map(|(example, targets)| NetworkExample {
            input: example.analysis.network_input.clone(),
            markers: get_markers(pack),
            targets: targets.into_iter().map(|(task, target)| (task.get_head_index(), target)).collect(),
        }));
        Self { epoch_size: epoch_size.unwrap_or(examples.len()), examples }
    }

    /// Uses the labels of `examples` as the targets of `task`.
    pub fn from_labels(pack: RulePack, task: Task, examples: &[CandidateExample], epoch_size: Option<usize>) -> Self {
        let targets = examples.iter().map(|example| (example, vec![(task, f32::from(example.label == Some(true)))]));
        Self::new(pack, targets, epoch_size)
    }

    pub fn from_votes(
        pack: RulePack,
        examples: &[CandidateExample],
        rules: &[LabelingFunctionInfo],
        epoch_size: usize,
    ) -> Self {
        let compute_target = |example| sigmoid(VOTE_WEIGHT * sum_votes(example, rules) + VOTE_OFFSET);
        let examples = examples.iter().filter(|example| !example.analysis.has_unrelated_negation);
        Self::new(
            pack,
            examples.map(|example| (example, vec![(Task::Votes(pack), compute_target(example))])),
            Some(epoch_size),
        )
    }
}

/// The shared layers, and the head of each task.
pub struct MultiTaskNetwork {
    pub network: std::sync::Arc<PairNetwork>,
    heads: Vec<f32>,
}

impl MultiTaskNetwork {
    /// Returns the trained network as bytes for [`Self::from_bytes`].
    pub fn train(texts: &[Vec<WordKey>], tasks: &[TaskData]) -> Result<Vec<u8>> {
        let (mut trainer, mut rng, mut schedule) =
            (NetworkTrainer::new(texts, HEAD_COUNT, 0), create_rng(0, 1), Vec::new());
        for _ in 0..EPOCHS {
            let start = schedule.len();
            for TaskData { examples, epoch_size } in tasks {
                schedule.extend(std::iter::repeat_n(examples, epoch_size / examples.len()).flatten());
                schedule.extend(examples.sample(&mut rng, epoch_size % examples.len()));
            }
            schedule[start..].shuffle(&mut rng);
        }
        eprintln!("Training the network on {} examples", schedule.len());
        eprintln!("Final loss: {:.3}", trainer.train(&schedule));
        let mut record = TensorRecord::default();
        trainer.network.write_to(&mut record);
        record.put_tensor("heads", Tensor::from_slice(&trainer.heads));
        record.to_bytes()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let record = TensorRecord::from_bytes(bytes)?;
        Ok(Self { network: PairNetwork::from_record(&record)?.into(), heads: record.get_values("heads")? })
    }

    /// Returns the weights of the head of `task`, without its bias.
    pub fn get_head(&self, task: Task) -> &[f32] {
        &self.heads[task.get_head_index() * (ENCODING_SIZE + 1)..][..ENCODING_SIZE]
    }

    pub fn encode(&self, pack: RulePack, example: &CandidateExample) -> Vec<f32> {
        self.network.encode(&example.analysis.network_input, get_markers(pack), &mut Activations::default()).to_vec()
    }

    pub fn compute_logit(&self, task: Task, encoding: &[f32]) -> f32 {
        dot(self.get_head(task), encoding)
    }
}
