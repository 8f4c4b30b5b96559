use super::*;
use crate::{Article, Candidates, LinkedMention, Span};

/// Analyses the pair of the mentions `AAA` and `BBB` in `text`.
fn analyse_sentence(text: &str) -> (Stance, Option<Effect>) {
    let find_mention = |name: &str| {
        let start = text.find(name).unwrap();
        LinkedMention { span: Span::new(start, start + name.len()), node: 0 }
    };
    let (articles, mut candidates) = ([Article::from_sentence(String::new(), text.to_owned())], Candidates::default());
    candidates.push_imported(0, text, find_mention("AAA"), find_mention("BBB"));
    let lowercase_text = text.to_ascii_lowercase();
    let mut tokens = PairTokens::new(&candidates.get_view(&articles, 0), &lowercase_text);
    (detect_stance(&mut tokens).stance, detect_effect(&tokens))
}

#[track_caller]
fn assert_stance(expected: Stance, sentences: &[&str]) {
    let errors = Vec::from_iter(sentences.iter().filter(|text| analyse_sentence(text).0 != expected));
    assert!(errors.is_empty(), "expected {expected:?}: {errors:#?}");
}

#[test]
fn denial_covers_the_pair() {
    assert_stance(
        Stance::Denied,
        &[
            "AAA isn't associated with BBB.",
            "It is unlikely that AAA variants are associated with increased risk of BBB.",
            "Our data refute the claim that AAA mutations cause BBB.",
            "AAA was thought to be associated with BBB, but this was an artefact.",
            "We failed to replicate the finding that AAA is associated with BBB.",
            "Mutations in CCC, but not AAA, cause BBB.",
            "AAA binds CCC but not BBB.",
            "Unlike AAA, CCC inhibits BBB.",
            "AAA and BBB do not interact.",
            "The association between AAA and BBB was not significant.",
            "The link between AAA and BBB could not be replicated.",
            "Neither CCC nor AAA affected BBB.",
            "No association was found between CCC, DDD, AAA and BBB.",
            "AAA had little effect on BBB.",
            "AAA inhibits CCC without affecting BBB.",
            "AAA levels were similar in patients with BBB and controls.",
        ],
    );
}

#[test]
fn negation_outside_the_pair_leaves_it_asserted() {
    assert_stance(
        Stance::Asserted,
        &[
            "Mutations in AAA, but not CCC, cause BBB.",
            "AAA but not CCC owns BBB.",
            "AAA binds BBB but not CCC.",
            "Unlike CCC, AAA inhibits BBB.",
            "AAA not only binds BBB but also cleaves it.",
            "Although no link to CCC was found, AAA causes BBB.",
            "CCC is not involved, whereas AAA causes BBB.",
            "AAA, which is not expressed in the liver, causes BBB.",
            "AAA causes BBB in patients who do not smoke.",
            "AAA does not bind CCC but binds BBB.",
            "No effect was seen with the AAA inhibitor BBB.",
            "AAA-induced BBB was not affected by CCC.",
            "Lack of AAA causes BBB.",
            "In May AAA joined BBB.",
            "AAA causes BBB, although the mechanism is unknown.",
            "We examined 200 patients and found that AAA causes BBB.",
            "AAA causes BBB, which may explain its frequency.",
        ],
    );
}

#[test]
fn hedges_and_aims_are_not_assertions() {
    assert_stance(
        Stance::Speculative,
        &[
            "AAA may cause BBB.",
            "We hypothesized that AAA binds BBB.",
            "AAA is a potential treatment for BBB.",
            "We cannot exclude that AAA causes BBB.",
            "A link between AAA and BBB has been proposed.",
        ],
    );
    assert_stance(
        Stance::Investigated,
        &[
            "We tested whether AAA causes BBB.",
            "It is not known whether AAA causes BBB.",
            "The role of AAA in BBB remains unclear.",
            "To evaluate the association of AAA with BBB.",
            "The effect of AAA on BBB was examined.",
            "Does AAA cause BBB?",
        ],
    );
}

#[test]
fn effect_is_the_sign_of_the_linking_words() {
    for (text, expected) in [
        ("AAA activates BBB.", Some(Effect::Increases)),
        ("AAA is up-regulated in BBB.", Some(Effect::Increases)),
        ("AAA blocks the activation of BBB.", Some(Effect::Decreases)),
        ("AAA is a BBB antagonist.", Some(Effect::Decreases)),
        ("AAA inhibited CCC-induced BBB.", Some(Effect::Decreases)),
        ("Loss of AAA increases BBB.", Some(Effect::Decreases)),
        ("AAA binds BBB.", None),
    ] {
        assert_eq!(analyse_sentence(text).1, expected, "{text}");
    }
}
