//! The conventions of biomedical annotations and names. They apply only to the labels and ids that they mention.

/// Prefixes that one source writes before a concept id and another omits.
const OPTIONAL_ID_PREFIXES: [&str; 6] = ["MESH:", "NCBIGene:", "NCBITaxon:", "Entrez:", "dbSNP:", "tmVar:"];

const GENE_HEAD_NOUNS: &str = "factor receptor gene enzyme hormone transporter channel antigen peptide polypeptide \
    subunit ligand molecule homolog homologue regulator inhibitor activator coactivator suppressor substrate box family \
    complex interferon cytokine chemokine oncogene exchanger carrier transducer modulator precursor amyloid";
const GENE_SUFFIXES: [&str; 3] = ["ase", "in", "ogen"];
/// Words that have one of [`GENE_SUFFIXES`] and name no protein.
const COMMON_WORDS: &str = "disease increase decrease release phase base case database in within brain pain skin strain \
    vein gain main origin margin chain";
const DISEASE_HEAD_NOUNS: &str = "disease syndrome disorder cancer tumor tumour failure injury deficiency infection \
    diabetes impairment hypertension depression erythematosus type defect dysfunction stroke infarction hemorrhage";
const DISEASE_SUFFIXES: [&str; 8] = ["oma", "itis", "sis", "ia", "pathy", "trophy", "ism", "lepsy"];

/// Nouns that make the name before them part of a protein's name, as in "insulin receptor".
const PROTEIN_HEAD_NOUNS: &str = "receptor kinase phosphatase synthase synthetase transporter dehydrogenase reductase \
    oxidase hydroxylase peroxidase transferase precursor channel";

const AMINO_ACIDS: &str = "alanine arginine asparagine aspartate cysteine glutamate glutamine glycine histidine \
    isoleucine leucine lysine methionine phenylalanine proline serine threonine tryptophan tyrosine valine";
const AMINO_ACID_CODES: &str = "ala arg asn asp cys glu gln gly his ile leu lys met phe pro ser thr trp tyr val";
/// The start of a word that shows an amino acid near it to be part of a protein.
const RESIDUE_CONTEXT_STEMS: [&str; 20] = [
    "residue",
    "phospho",
    "dephospho",
    "autophospho",
    "kinase",
    "phosphatase",
    "protease",
    "proteinase",
    "substitut",
    "replac",
    "mutat",
    "mutant",
    "motif",
    "rich",
    "zipper",
    "repeat",
    "position",
    "codon",
    "site",
    "acetylat",
];
/// The number of words on either side of an amino acid that are searched for those stems.
const RESIDUE_CONTEXT_WORDS: usize = 4;

fn is_listed(list: &str, word: &str) -> bool {
    let singular = word.strip_suffix('s').unwrap_or(word);
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word) || listed.eq_ignore_ascii_case(singular))
}

/// Removes the optional prefix of a concept id or an alias.
pub(super) fn strip_id_prefix(id: &str) -> &str {
    let strip = |prefix: &&str| {
        id.split_at_checked(prefix.len()).filter(|(start, _)| start.eq_ignore_ascii_case(prefix)).map(|(_, rest)| rest)
    };
    OPTIONAL_ID_PREFIXES.iter().find_map(strip).unwrap_or(id)
}

/// Returns the ids in a tmVar id, which is a list of `key:value` parts, that name the variant itself. Its
/// `VariantGroup` is a counter within one article, and its `CorrespondingGene` is another entity.
pub(super) fn list_variant_ids(id: &str) -> Vec<String> {
    let ids = id.split(';').flat_map(|part| match part.split_once(':') {
        Some(("RS#", number)) => vec![format!("rs{number}"), part.to_owned()],
        Some(("tmVar" | "HGVS", value)) => vec![value.to_owned()],
        _ => Vec::new(),
    });
    ids.collect()
}

/// Returns whether `long_form` can be the name of a node with `label`, or `None` if nothing is known of the label.
pub(super) fn is_plausible_name(label: &str, long_form: &str) -> Option<bool> {
    let (head_nouns, suffixes): (_, &[&str]) = match label.rsplit(':').next()? {
        "Gene" | "Protein" => (GENE_HEAD_NOUNS, &GENE_SUFFIXES),
        "Disease" => (DISEASE_HEAD_NOUNS, &DISEASE_SUFFIXES),
        _ => return None,
    };
    let is_head_noun = |word: &str| {
        let has_suffix = |suffix: &&str| word.ends_with(suffix) || word.trim_end_matches('s').ends_with(suffix);
        is_listed(head_nouns, word) || (suffixes.iter().any(has_suffix) && !is_listed(COMMON_WORDS, word))
    };
    Some(surmise_common::split_words(&long_form.to_lowercase()).any(is_head_noun))
}

/// Whether `next_word` makes the name before it part of the name of a protein.
pub(super) fn is_protein_head_noun(next_word: &str) -> bool {
    is_listed(PROTEIN_HEAD_NOUNS, next_word)
}

/// Whether `mention`, between `before` and `after`, is an amino acid within a protein, and not the free compound.
pub(super) fn is_residue(before: &str, mention: &str, after: &str) -> bool {
    let name = mention.trim_end_matches(|c: char| !c.is_alphabetic());
    if is_listed(AMINO_ACID_CODES, name) && name.chars().skip(1).all(char::is_lowercase) {
        return true;
    }
    let is_context = |word: &str| {
        RESIDUE_CONTEXT_STEMS
            .iter()
            .any(|stem| word.get(..stem.len()).is_some_and(|start| start.eq_ignore_ascii_case(stem)))
    };
    let is_separator = |c: char| !c.is_alphanumeric();
    is_listed(AMINO_ACIDS, name)
        && (name.len() < mention.len()
            || after.trim_start_matches([' ', '-']).starts_with(|c: char| c.is_ascii_digit())
            || surmise_common::split_words(after).take(RESIDUE_CONTEXT_WORDS).any(is_context)
            || before.rsplit(is_separator).filter(|word| !word.is_empty()).take(RESIDUE_CONTEXT_WORDS).any(is_context))
}
