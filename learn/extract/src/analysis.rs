//! What the models read from a candidate's tokens: its stance and sign, and the input of the network.

use crate::candidate_view::CandidateView;
use crate::network::NetworkInput;
use crate::pair_tokens::PairTokens;
use crate::stance::{Effect, Stance, detect_effect, detect_stance};

/// The linguistic analysis of one candidate.
#[derive(Clone, Debug, Default)]
pub struct CandidateAnalysis {
    /// What the sentence claims about the pair.
    pub stance: Stance,
    /// The sign of that claim.
    pub effect: Option<Effect>,
    /// Whether the sentence has a negation whose scope excludes the pair.
    pub has_unrelated_negation: bool,
    /// The affirmative form of the sentence.
    pub network_input: NetworkInput,
}

impl CandidateAnalysis {
    /// Analyses `view`.
    pub fn new(view: &CandidateView) -> Self {
        let lowercase_text = view.text.to_ascii_lowercase();
        let mut tokens = PairTokens::new(view, &lowercase_text);
        let analysis = detect_stance(&mut tokens);
        Self {
            stance: analysis.stance,
            effect: detect_effect(&tokens),
            has_unrelated_negation: analysis.has_unrelated_negation,
            network_input: NetworkInput::new(&tokens, view.is_source_first()),
        }
    }
}
