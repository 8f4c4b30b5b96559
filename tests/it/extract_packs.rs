//! The pretrained packs, on wordings that are not among their training templates.

use surmise::{Database, Value};

use crate::support::{TestDirectory, query_rows};

/// Model-written sentences for one pack. `Alphex` is the source and `Betrin` the target.
struct PackSentences {
    pack: &'static str,
    assertions: [&'static str; 12],
    denials: [&'static str; 10],
}

const PACK_SENTENCES: [PackSentences; 4] = [
    PackSentences {
        pack: "associates",
        assertions: [
            "Germline Betrin mutations give rise to Alphex.",
            "A missense change in Betrin accounts for familial Alphex.",
            "Betrin haploinsufficiency is a cause of Alphex.",
            "Serum Betrin is markedly increased in Alphex.",
            "Common alleles near Betrin raise susceptibility to Alphex.",
            "Alphex was strongly associated with the Betrin locus in both cohorts.",
            "High Betrin expression indicates a poor prognosis in Alphex.",
            "Betrin is silenced by methylation in most cases of Alphex.",
            "These data establish Betrin as a driver of Alphex.",
            "Children with Alphex often harbour Betrin deletions.",
            "Dysregulation of Betrin is central to the development of Alphex.",
            "Betrin copy number gains were significantly enriched in Alphex.",
        ],
        denials: [
            "Betrin genotype had no bearing on the risk of Alphex.",
            "Our cohort gave no support for a role of Betrin in Alphex.",
            "Betrin variants don't predispose to Alphex.",
            "Betrin is unrelated to Alphex.",
            "The reported link between Betrin and Alphex did not hold up.",
            "These results argue against an involvement of Betrin in Alphex.",
            "Betrin was ruled out as the cause of Alphex.",
            "None of the Betrin polymorphisms was associated with Alphex.",
            "Alphex occurs independently of Betrin.",
            "We were unable to confirm that Betrin contributes to Alphex.",
        ],
    },
    PackSentences {
        pack: "treats",
        assertions: [
            "Alphex markedly eased Betrin in elderly patients.",
            "Oral Alphex is a safe and useful therapy for Betrin.",
            "Betrin cleared within days of starting Alphex.",
            "Alphex remains the mainstay of treatment for Betrin.",
            "Alphex significantly reduced Betrin compared with placebo.",
            "Most patients with Betrin achieved remission with Alphex.",
            "Alphex is licensed for the management of Betrin.",
            "Low-dose Alphex protects against Betrin.",
            "Alphex proved beneficial in refractory Betrin.",
            "Betrin can be controlled by Alphex.",
            "Alphex attenuated Betrin in a randomized trial.",
            "Physicians give Alphex to treat severe Betrin.",
        ],
        denials: [
            "Alphex was no better than placebo for Betrin.",
            "Alphex is ineffective against Betrin.",
            "Alphex failed to improve Betrin.",
            "Betrin didn't respond to Alphex.",
            "There is no evidence that Alphex treats Betrin.",
            "Alphex lacks efficacy in Betrin.",
            "Aspirin, rather than Alphex, relieved Betrin.",
            "The trial disproved the idea that Alphex cures Betrin.",
            "Alphex offered little benefit to patients with Betrin.",
            "Alphex never became an effective therapy for Betrin.",
        ],
    },
    PackSentences {
        pack: "binds",
        assertions: [
            "Alphex is a nanomolar blocker of Betrin.",
            "Alphex binds reversibly to the catalytic domain of Betrin.",
            "Betrin activity was strongly inhibited by Alphex.",
            "Alphex behaves as a full agonist of Betrin.",
            "Alphex competitively inhibits human Betrin.",
            "Betrin catalyses the oxidation of Alphex.",
            "The Betrin antagonist Alphex lowered blood pressure.",
            "Alphex covalently modifies and inhibits Betrin.",
            "Alphex displays picomolar affinity for Betrin.",
            "Betrin is the main enzyme that metabolises Alphex.",
            "Binding of Alphex to Betrin was saturable.",
            "Alphex selectively activated Betrin in vitro.",
        ],
        denials: [
            "Alphex has no affinity for Betrin.",
            "Alphex doesn't bind Betrin.",
            "Alphex was inactive against Betrin.",
            "Betrin was unaffected by Alphex.",
            "Alphex is not a substrate of Betrin.",
            "We detected no binding of Alphex to Betrin.",
            "Alphex inhibits trypsin but not Betrin.",
            "Alphex showed negligible affinity for Betrin.",
            "Binding of Alphex to Betrin was not observed.",
            "Alphex is unable to inhibit Betrin.",
        ],
    },
    PackSentences {
        pack: "interacts",
        assertions: [
            "Alphex binds the cytoplasmic tail of Betrin.",
            "Endogenous Alphex coprecipitated with Betrin.",
            "Alphex assembles into a complex with Betrin.",
            "A yeast two-hybrid screen showed that Alphex interacts with Betrin.",
            "Alphex and Betrin bind to one another.",
            "Alphex heterodimerizes with Betrin.",
            "Betrin is a direct interactor of Alphex.",
            "Alphex directly dephosphorylates Betrin.",
            "The interaction of Alphex with Betrin is strong.",
            "Alphex is physically associated with Betrin.",
            "Alphex sequesters Betrin by direct binding.",
            "Alphex specifically recognizes and binds Betrin.",
        ],
        denials: [
            "Alphex does not interact with Betrin.",
            "Alphex and Betrin never form a complex.",
            "No interaction between Alphex and Betrin was seen.",
            "Alphex failed to coprecipitate with Betrin.",
            "Alphex can't bind Betrin.",
            "Alphex binds actin instead of Betrin.",
            "The interaction of Alphex with Betrin proved to be an artifact.",
            "It is doubtful that Alphex associates with Betrin.",
            "Neither actin nor Alphex bound Betrin.",
            "Alphex lacks the ability to bind Betrin.",
        ],
    },
];

/// Returns those of `sentences` for which `EXTRACT` returns an edge if `is_extracted`, or else the others.
fn select_sentences(db: &Database, sentences: &[&'static str], is_extracted: bool) -> Vec<&'static str> {
    let has_edge =
        |text: &str| !query_rows(db, &format!("EXTRACT ()-[e:T]->() FROM {} RETURN 1", Value::from(text))).is_empty();
    sentences.iter().copied().filter(|text| has_edge(text) == is_extracted).collect()
}

#[test]
fn packs_extract_seven_eighths_of_assertions_and_at_most_a_tenth_of_denials() {
    let (mut missed, mut extracted_denials) = (Vec::new(), Vec::new());
    for PackSentences { pack, assertions, denials } in PACK_SENTENCES {
        let (db, directory) = (Database::in_memory(), TestDirectory::new());
        let path = directory.write_file("article.txt", "Alphex and Betrin.");
        query_rows(
            &db,
            &format!(
                "CREATE (:A {{name: 'Alphex'}}), (:B {{name: 'Betrin'}}); IMPORT ARTICLES FROM {path};
                CREATE EXTRACTOR x FOR (:A)-[:T]->(:B) OPTIONS {{rules: '{pack}'}}; TRAIN EXTRACTOR x"
            ),
        );
        missed.extend(select_sentences(&db, &assertions, false));
        extracted_denials.extend(select_sentences(&db, &denials, true));
    }
    assert!(missed.len() <= 6 && extracted_denials.len() <= 4, "{missed:#?} {extracted_denials:#?}");
}

#[test]
fn denials_score_low_and_exclusion_keeps_the_other_pair() {
    let directory = TestDirectory::new();
    directory.run_cli(&["db", "--demo"], "").expect_success();
    let db = Database::open(directory.join("db")).unwrap();
    let documented = "EXTRACT ()-[e:DaG]->(g) FROM 'Mutations in ARV4 cause harbour lung.' RETURN g.name";
    assert_eq!(query_rows(&db, documented), ["'ARV4'"]);
    query_rows(&db, "TRAIN EXTRACTOR dag OPTIONS {cutoff: 0.0}");
    let classify = |text: &str| {
        let verdict = "CASE WHEN e.probability > 0.7 THEN 'high' WHEN e.probability < 0.09 THEN 'low' END";
        let text = Value::from(text);
        query_rows(
            &db,
            &format!("EXTRACT ()-[e:DaG]->(g) FROM {text} RETURN g.name, {verdict}, e.refuting ORDER BY g.name"),
        )
    };
    assert_eq!(classify("ARV4 mutations are associated with harbour lung."), ["'ARV4', 'high', 0"]);
    assert_eq!(
        classify("Mutations in ARV4, but not ARV5, cause harbour lung."),
        ["'ARV4', 'high', 0", "'ARV5', 'low', 1"]
    );
    for denial in [
        "ARV4 isn't associated with harbour lung.",
        "It is unlikely that ARV4 mutations are associated with increased risk of harbour lung.",
        "Our data refute the claim that ARV4 mutations cause harbour lung.",
        "ARV4 mutations were previously thought to be associated with harbour lung, but this was an artefact.",
        "We failed to replicate the finding that ARV4 mutations are associated with harbour lung.",
    ] {
        assert_eq!(classify(denial), ["'ARV4', 'low', 1"], "{denial}");
    }
}

#[test]
fn added_rule_changes_the_pack_and_the_model_survives_a_dump() {
    let directory = TestDirectory::new();
    let query = "EXTRACT ()-[e:DaG]->() FROM 'ARV4 is linked to harbour lung.' RETURN e.probability AS probability";
    let run = |database: &str, script: &str| {
        let rows =
            directory.run_cli(&[database, "--format", "jsonl"], &format!("{script}; {query}")).parse_json_lines();
        rows.last().unwrap()["probability"].as_f64().unwrap()
    };
    directory.run_cli(&["db", "--demo"], "").expect_success();
    let original = run("db", "TRAIN EXTRACTOR dag OPTIONS {cutoff: 0, labels: false}; EXPORT DATABASE TO 'dump'");
    assert_eq!(run("copy", "IMPORT DATABASE FROM 'dump'; TRAIN EXTRACTOR dag OPTIONS {cutoff: 0}"), original);
    let with_rule = run("db", "CREATE RULE dag.vague VOTE false WHEN between CONTAINS 'linked'; TRAIN EXTRACTOR dag");
    assert!(1.0 - with_rule > 3.0 * (1.0 - original), "{with_rule} {original}");
}

#[test]
#[ignore = "needs SURMISE_DATA"]
fn default_cutoff_excludes_denials_and_improbable_pairs_on_real_data() {
    let (db, data) = (Database::in_memory(), crate::support::get_data_directory());
    let data = data.display();
    query_rows(
        &db,
        &format!(
            "IMPORT NODES FROM '{data}/hetionet/nodes.tsv.gz'; IMPORT ALIASES FROM '{data}/hetionet/aliases.tsv';
            IMPORT ARTICLES FROM '{data}/pubmed/abstracts.pubtator.gz';
            CREATE EXTRACTOR gig FOR (:Gene)-[:GiG]-(:Gene) OPTIONS {{rules: 'interacts'}}; TRAIN EXTRACTOR gig"
        ),
    );
    assert_eq!(
        query_rows(&db, "EXTRACT ()-[e:GiG]-() RETURN count(*) > 500, min(e.probability) > 0.5"),
        ["true, true"]
    );
    assert!(query_rows(&db, "EXTRACT ()-[e:GiG]-() FROM 'TLR5 does not interact with TLR7.' RETURN e").is_empty());
}
