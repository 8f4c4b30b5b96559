//! Entity linking: spellings, abbreviations, concept ids, distrusted annotations and learned aliases.

use surmise::Database;

use crate::support::{TestDirectory, query_rows};

const CREATE_GRAPH: &str = "CREATE (:Disease {id: 'MESH:D1', name: 'fen cough'}), (:Gene {id: 'NCBIGene:1', name: 'QRX1'}),
    (:Gene {id: 'NCBIGene:2', name: 'HR'}); CREATE EXTRACTOR x FOR (:Disease)-[:DaG]->(:Gene) OPTIONS {rules: 'associates'}";
const PAIRS_QUERY: &str = "CALL candidates('x') YIELD source, target RETURN source.name, target.name";

/// Returns the candidates of `text`, after `statements` have extended the graph.
fn list_pairs(statements: &str, text: &str) -> Vec<String> {
    let directory = TestDirectory::new();
    let import = format!("IMPORT ARTICLES FROM {}", directory.write_file("article.txt", text));
    query_rows(&Database::in_memory(), &[CREATE_GRAPH, statements, &import, PAIRS_QUERY].join(";"))
}

/// Returns a PubTator article whose title is `text`. A mention is its text, its type and its id.
fn format_article(id: usize, text: &str, mentions: &[[&str; 3]]) -> String {
    let lines = mentions.iter().map(|[mention, entity_type, concept]| {
        let start = text.find(mention).unwrap();
        format!("{id}\t{start}\t{}\t{mention}\t{entity_type}\t{concept}\n", start + mention.len())
    });
    format!("{id}|t|{text}\n{}\n", String::from_iter(lines))
}

fn import_annotated(db: &Database, articles: &str) {
    let directory = TestDirectory::new();
    query_rows(db, &format!("IMPORT ARTICLES FROM {}", directory.write_file("articles.pubtator", articles)));
}

const COUGH: [&str; 3] = ["fen cough", "Disease", "D1"];

#[test]
fn names_match_across_greek_letters_accents_and_ligatures() {
    let nodes =
        "UNWIND ['Sjögren syndrome', 'Meniere disease', 'dune fibrosis'] AS name CREATE (:Disease {name: name});
        UNWIND ['interferon gamma', 'TNF-α'] AS name CREATE (:Gene {name: name})";
    for (text, expected) in [
        ("Interferon-γ rose in fen cough.", "'fen cough', 'interferon gamma'"),
        ("TNF-alpha rose in fen cough.", "'fen cough', 'TNF-α'"),
        ("QRX1 rose in Sjogren syndrome.", "'Sjögren syndrome', 'QRX1'"),
        ("QRX1 rose in Sjo\u{308}gren syndrome.", "'Sjögren syndrome', 'QRX1'"),
        ("QRX1 rose in Ménière disease.", "'Meniere disease', 'QRX1'"),
        ("QRX1 rose in dune ﬁbrosis.", "'dune fibrosis', 'QRX1'"),
    ] {
        assert_eq!(list_pairs(nodes, text), [expected]);
    }
}

#[test]
fn symbol_that_means_something_else_or_lies_in_another_sentence_gives_no_candidate() {
    let nodes =
        "CREATE (:Disease {name: 'SMA'}); UNWIND ['ADA', 'SPC', 'SDS', 'CA2'] AS name CREATE (:Gene {name: name})";
    for text in [
        "Anti-drug antibodies (ADA) rose in fen cough.",
        "SPC-A1 cells model fen cough.",
        "QRX1 raises alpha-SMA.",
        "Tea prevents fen cough (hazard ratio [HR]: 0.7).",
        "Sodium dodecyl sulfate (SDS) causes fen cough.",
        "Ca(2+) rose in fen cough.",
        "Fen cough is common.12,13 QRX1 was measured.",
        "Fen cough is common.[3] QRX1 was measured.",
    ] {
        assert!(list_pairs(nodes, text).is_empty(), "{text}");
    }
}

#[test]
fn gene_prefix_is_optional_and_variant_ids_are_parsed() {
    let db = Database::in_memory();
    query_rows(
        &db,
        &format!(
            "{CREATE_GRAPH}; CREATE (:Variant {{id: 'rs77'}}); CREATE EXTRACTOR v FOR (:Variant)-[:VaD]->(:Disease)"
        ),
    );
    let variant = ["A5T", "Variant", "tmVar:p|SUB|A|5|T;VariantGroup:3;CorrespondingGene:1;RS#:77"];
    import_annotated(&db, &format_article(1, "QRX1 A5T causes fen cough.", &[["QRX1", "Gene", "1"], variant, COUGH]));
    assert_eq!(query_rows(&db, PAIRS_QUERY), ["'fen cough', 'QRX1'"]);
    assert_eq!(query_rows(&db, "CALL candidates('v') YIELD source RETURN source.id"), ["'rs77'"]);
    assert!(query_rows(&db, "CALL unresolved_mentions()").is_empty());
}

#[test]
fn contradicted_annotations_and_residues_are_dropped() {
    let db = Database::in_memory();
    query_rows(
        &db,
        &format!("{CREATE_GRAPH}; CREATE (:Compound {{id: 'C1'}}); CREATE EXTRACTOR c FOR (:Compound)-[:CbG]->(:Gene)"),
    );
    let (gene, serine) = (["QRX1", "Gene", "1"], ["serine", "Chemical", "C1"]);
    let articles = [
        format_article(1, "QRX1 causes fen cough.", &[["QRX1", "Gene", "2"], COUGH]),
        format_article(2, "The hazard ratio (HR) of fen cough.", &[["HR", "Gene", "2"], COUGH]),
        format_article(3, "QRX1 binds a serine residue.", &[gene, serine]),
        format_article(4, "QRX1 transports serine.", &[gene, serine]),
    ];
    import_annotated(&db, &articles.concat());
    assert!(query_rows(&db, PAIRS_QUERY).is_empty());
    assert_eq!(query_rows(&db, "CALL candidates('c') YIELD article"), ["'4'"]);
}

#[test]
fn aliases_are_learned_from_annotations_and_suggested_from_abbreviations() {
    let (db, directory) = (Database::in_memory(), TestDirectory::new());
    query_rows(&db, CREATE_GRAPH);
    // "it" is annotated once and usually is not, and HR never is.
    let mut articles = format_article(0, "So it causes fen cough.", &[["it", "Gene", "1"], COUGH]);
    articles.extend((1..6).map(|id| {
        format_article(id, "Quorexin lowers HR, and it causes fen cough.", &[["Quorexin", "Gene", "1"], COUGH])
    }));
    import_annotated(&db, &articles);
    let path = directory.write_file("plain.txt", "In fen cough (FC), it is quorexin that lowers HR.");
    query_rows(&db, &format!("IMPORT ARTICLES FROM {path}; TRAIN EXTRACTOR x"));
    let plain_pairs =
        "CALL candidates('x') YIELD article, target WHERE article = 'plain.txt' RETURN DISTINCT target.name";
    assert_eq!(query_rows(&db, plain_pairs), ["'QRX1'"]);
    let missing = "CALL missing_aliases('x') YIELD node, alias, articles, origin, learned RETURN node.name, alias, articles, origin, learned";
    let expected = [
        "'QRX1', 'Quorexin', 5, 'annotation', true",
        "'QRX1', 'it', 1, 'annotation', false",
        "'fen cough', 'FC', 1, 'abbreviation', false",
    ];
    assert_eq!(query_rows(&db, missing), expected);
    assert_eq!(
        query_rows(&db, &format!("TRAIN EXTRACTOR x OPTIONS {{learn_aliases: false}}; {plain_pairs}")),
        ["'HR'"]
    );
}
