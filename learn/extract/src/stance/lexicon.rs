//! The English word classes that mark stance and delimit its scope.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

/// A set of word classes.
pub(super) type WordClasses = u16;

pub(super) const AUXILIARY: WordClasses = 1;
/// A common finite verb. Others are recognized by their suffix.
pub(super) const VERB: WordClasses = 1 << 1;
pub(super) const PREPOSITION: WordClasses = 1 << 2;
/// Starts a new clause.
pub(super) const CONJUNCTION: WordClasses = 1 << 3;
/// Negates what follows it.
pub(super) const NEGATION: WordClasses = 1 << 4;
/// Negates a following [`RELATION_NOUN`], as in "little evidence".
pub(super) const DIMINISHER: WordClasses = 1 << 5;
pub(super) const RELATION_NOUN: WordClasses = 1 << 6;
/// Withdraws what precedes it.
pub(super) const RETRACTION: WordClasses = 1 << 7;
/// Withdraws what precedes it when negated, as in "was not confirmed".
pub(super) const CONFIRMATION: WordClasses = 1 << 8;
pub(super) const HEDGE: WordClasses = 1 << 9;
/// A verb of investigation, which reports no result.
pub(super) const INQUIRY: WordClasses = 1 << 10;
/// Says that a question is open, or introduces an aim.
pub(super) const OPEN_QUESTION: WordClasses = 1 << 11;
/// A verb that reports a result.
pub(super) const FINDING: WordClasses = 1 << 12;
pub(super) const DETERMINER: WordClasses = 1 << 13;

const WORDS_BY_CLASS: [(WordClasses, &str); 14] = [
    (
        AUXILIARY,
        "is are was were be been has have had do does did can cannot could may might will would should must remains \
         remain remained",
    ),
    (
        VERB,
        "cause causes bind binds bound interact interacts inhibit inhibits activate activates block blocks treat \
         treats increase increases reduce reduces confer confers contribute contributes play plays lead leads led \
         predispose predisposes induce induces promote promotes prevent prevents improve improves affect affects \
         form forms associate associates correlate correlates trigger triggers alter alters lower lowers raise raises \
         underlie underlies predict predicts regulate regulates suppress suppresses relieve relieves show shows drive \
         drives act acts",
    ),
    (PREPOSITION, "in on with to for by from at between among as against into within after during through via"),
    (CONJUNCTION, "; but whereas while whilst although though however because yet despite since nevertheless"),
    (
        NEGATION,
        "not no never neither nor none cannot nothing unable incapable unlikely improbable implausible unrelated \
         unassociated uncorrelated unlinked unconnected uninvolved unaffected unchanged unaltered ineffective \
         inefficacious ineffectual useless futile dispensable irrelevant insensitive unresponsive nonsignificant \
         insignificant hardly barely scarcely refute refutes refuted refuting disprove disproves disproved contradict \
         contradicts contradicted deny denies denied doubt doubtful dispute disputes debunked untrue myth wrongly \
         erroneously mistakenly incorrectly falsely",
    ),
    (DIMINISHER, "lack lacks lacked lacking absence devoid little negligible insufficient without scant"),
    (
        RELATION_NOUN,
        "association associations correlation correlations relation relationship link linkage connection evidence \
         support effect effects efficacy benefit impact influence role involvement contribution affinity binding \
         interaction interactions bearing difference ability",
    ),
    (
        RETRACTION,
        "artefact artifact artefactual artifactual spurious refuted disproved disproven retracted debunked overturned \
         discredited unfounded incorrect untrue false wrong mistaken unsupported unsubstantiated nonsignificant \
         insignificant negligible undetectable unlikely unrelated uncorrelated excluded rejected dismissed",
    ),
    (
        CONFIRMATION,
        "confirmed confirm replicated replicate reproduced reproduce reproducible supported substantiated validated \
         corroborated verified borne upheld hold",
    ),
    (
        HEDGE,
        "may might could would possibly perhaps maybe probably presumably potentially conceivably plausibly putative \
         putatively likely possible possibility plausible conceivable suggest suggests suggested suggesting suggestive \
         hypothesize hypothesized hypothesise hypothesised speculate speculated propose proposed postulate postulated \
         suspect suspected appear appears seem seems seemed believed thought allegedly rumored rumoured tentative \
         tentatively",
    ),
    (
        INQUIRY,
        "investigate investigated investigates investigating examine examined examines examining evaluate evaluated \
         evaluates evaluating assess assessed assesses assessing explore explored explores exploring studied test \
         tested analyze analyzed analyse analysed measure measured genotyped screened elucidate clarify determine \
         ascertain assayed",
    ),
    (
        OPEN_QUESTION,
        "whether unknown unclear uncertain controversial inconclusive elusive unresolved unexplored debated aim aims \
         aimed purpose objective objectives goal sought",
    ),
    (
        FINDING,
        "found find show shows showed shown reveal reveals revealed demonstrate demonstrates demonstrated identified \
         observed confirmed discovered conclude concluded report indicate indicates indicated",
    ),
    (DETERMINER, "a an the this these that those its their our we it they there"),
];

static CLASSES_BY_WORD: LazyLock<FxHashMap<&str, WordClasses>> = LazyLock::new(|| {
    let mut classes_by_word = FxHashMap::default();
    for (class, words) in WORDS_BY_CLASS {
        words.split_whitespace().for_each(|word| *classes_by_word.entry(word).or_default() |= class);
    }
    classes_by_word
});

pub(super) fn get_word_classes(word: &str) -> WordClasses {
    CLASSES_BY_WORD.get(word).copied().unwrap_or(0)
}
