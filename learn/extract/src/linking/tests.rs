use super::*;

const NAMES: [&str; 14] = [
    "WAS",
    "IL6",
    "tumor",
    "tumor necrosis factor",
    "Alzheimer's disease",
    "AR",
    "7124",
    "WAS1",
    "Macy's",
    "Acme Inc.",
    "CA2",
    "insulin",
    "BDNF",
    "TNFα",
];

/// Returns the text and the name of each mention in `text`, where [`NAMES`] are the names of genes.
fn tag_text(text: &str) -> Vec<(&str, &'static str)> {
    let mut index = EntityIndex::new("Gene");
    NAMES.iter().zip(0..).for_each(|(name, node)| index.add_name(name, node));
    let linker = MentionLinker::new([Arc::new(index), Arc::default()], Arc::default());
    let article = Article::from_passages("", &[text]).unwrap();
    let mentions = linker.link_mentions(&article, [false; 2], &ExecutionContext::default()).unwrap();
    mentions.iter().map(|mention| (mention.span.slice_text(text), NAMES[mention.entity.node as usize])).collect()
}

#[test]
fn longest_match_is_preferred() {
    assert_eq!(tag_text("Tumor necrosis factor in a tumor"), [("Tumor necrosis factor", NAMES[3]), ("tumor", "tumor")]);
}

#[test]
fn symbol_does_not_match_common_word_or_number() {
    let mentions = tag_text("Was it? It was 1 in 7124, with WAS and IL-6. WHAT WAS FOUND");
    assert_eq!(mentions, [("WAS", "WAS"), ("IL-6", "IL6")]);
}

#[test]
fn mention_includes_name_suffix() {
    let mentions = tag_text("Macy’s and Acme Inc. paid Acme Inc");
    assert_eq!(mentions, [("Macy’s", "Macy's"), ("Acme Inc.", "Acme Inc."), ("Acme Inc", "Acme Inc.")]);
}

#[test]
fn abbreviation_resolves_to_its_long_form_in_the_whole_article() {
    let mentions = tag_text("AD. Alzheimer disease (AD) and aortic regurgitation (AR). It is no AR.");
    assert_eq!(mentions, ["AD", "Alzheimer disease", "AD"].map(|text| (text, NAMES[4])));
}

#[test]
fn symbol_with_a_plausible_long_form_matches() {
    assert_eq!(tag_text("The brain-derived neurotrophic factor (BDNF) rose."), [("BDNF", "BDNF")]);
    assert_eq!(tag_text("The bad day, not fun (BDNF), passed."), []);
}

#[test]
fn name_inside_a_longer_name_does_not_match() {
    let text = "Ca(2+), Ca2+, insulin-like peptides, the insulin receptor, IL6-B2 cells and tumor growth protein (TGP)";
    assert_eq!(tag_text(text), []);
    assert_eq!(
        tag_text("The IL6-CA2 complex and TNF-alpha-induced AR"),
        [("IL6", "IL6"), ("CA2", "CA2"), ("TNF-alpha", "TNFα"), ("AR", "AR")]
    );
}

#[test]
fn amino_acid_is_a_residue_only_in_the_context_of_a_protein() {
    assert!(biomedical::is_residue("PIN1 binds phosphorylated ", "serine", " in tau"));
    assert!(biomedical::is_residue("at ", "tyrosine", " 705") && biomedical::is_residue("at ", "Ser", "/Thr"));
    assert!(!biomedical::is_residue("the transporter takes up ", "serine", " in neurons"));
}
