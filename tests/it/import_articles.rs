//! The formats of the literature: PubMed XML, MEDLINE, RIS, JATS, and PubTator's downloads.

use crate::import_support::{ImportFixture, build_gzip, build_tar};
use crate::support::assert_contains_all;

const ARTICLES_QUERY: &str = "CALL articles() YIELD id, sentences, date RETURN id, sentences, date ORDER BY id";
const CREATE_EXTRACTOR: &str = "CREATE (:Disease {id: 'MESH:D1', name: 'dune fever'}), (:Gene {id: '5', name: 'KLM1'});
    CREATE EXTRACTOR x FOR (:Disease)-[:DaG]->(:Gene) OPTIONS {rules: 'associates'}";
const CANDIDATES_QUERY: &str = "CALL candidates('x') YIELD article, text RETURN article, text";

const PUBMED_XML: &str = r#"<?xml version="1.0"?>
<!DOCTYPE PubmedArticleSet PUBLIC "-//NLM//DTD PubMedArticle//EN" "pubmed.dtd">
<PubmedArticleSet><PubmedArticle><MedlineCitation><PMID Version="1">41</PMID><Article>
  <Journal><JournalIssue><PubDate><Year>2019</Year><Month>Mar</Month></PubDate></JournalIssue><Title>Dune Notes</Title></Journal>
  <ArticleTitle>Sand &amp; fever.</ArticleTitle>
  <Abstract><AbstractText Label="RESULTS">Variants of <i>KLM1</i> cause
    dune fever.</AbstractText><CopyrightInformation>Ours.</CopyrightInformation></Abstract>
  <AuthorList><Author><LastName>Fenn</LastName><Initials>I</Initials></Author></AuthorList></Article>
  <CommentsCorrectionsList><CommentsCorrections><PMID>9</PMID></CommentsCorrections></CommentsCorrectionsList>
  </MedlineCitation><PubmedData><ArticleIdList><ArticleId IdType="doi">10.1/a</ArticleId></ArticleIdList>
  <ReferenceList><Reference><Citation>KLM1 prevents dune fever.</Citation></Reference></ReferenceList></PubmedData>
</PubmedArticle></PubmedArticleSet>"#;

const MEDLINE: &str = "\r\nPMID- 41\r\nDP  - 2019 Mar-Apr\r\nTI  - Sand & fever.\r\nAB  - Variants of KLM1 cause \r\n      dune fever.\r\n\
    AU  - Fenn I\r\nJT  - Dune Notes\r\nLID - 10.1/a [doi]\r\nMH  - *dune fever/genetics\r\nOT  - KLM1\r\n";

const RIS: &str = "TY  - JOUR\nAU  - Fenn I\nTI  - Sand & fever.\nAB  - Variants of KLM1 cause\ndune fever.\nPY  - 2019/03//\n\
    JF  - Dune Notes\nDO  - 10.1/a\nAN  - 41\nER  -\n";

const JATS: &str = r#"<article><front><journal-meta><journal-title-group><journal-title>Dune Notes</journal-title></journal-title-group>
  </journal-meta><article-meta><article-id pub-id-type="pmc">777</article-id><article-id pub-id-type="pmid">41</article-id>
  <article-id pub-id-type="doi">10.1/a</article-id><title-group><article-title>Sand &#38; fever.</article-title></title-group>
  <contrib-group><contrib contrib-type="author"><name><surname>Fenn</surname><given-names>I</given-names></name></contrib></contrib-group>
  <pub-date pub-type="pmc-release"><year>2021</year></pub-date><pub-date pub-type="epub"><month>3</month><year>2019</year></pub-date>
  </article-meta></front><body><sec><p>Variants of <italic>KLM1</italic><xref ref-type="bibr">4</xref> cause dune
  fever.<sup><xref ref-type="bibr">5</xref>,6</sup><table-wrap><table><tr><td>KLM1 dune fever</td></tr></table></table-wrap></p></sec></body>
  <back><ref-list><ref>KLM1 prevents dune fever.</ref></ref-list></back></article>"#;

fn format_bioc_json(document_fields: &str, passages: &[(&str, &str)]) -> String {
    let format_passage = |(index, (section, text)): (usize, &(&str, &str))| {
        let annotate = |name: &str, entity_type: &str, id: &str| {
            let location = serde_json::json!({"offset": 100 * index + text.find(name)?, "length": name.len()});
            Some(
                serde_json::json!({"infons": {"type": entity_type, "identifier": id}, "text": name, "locations": [location]}),
            )
        };
        let annotations = Vec::from_iter(annotate("KLM1", "Gene", "5").into_iter().chain(annotate(
            "dune fever",
            "Disease",
            "MESH:D1",
        )));
        serde_json::json!({"offset": 100 * index, "text": text, "infons": {"section_type": section}, "annotations": annotations})
    };
    let passages = serde_json::Value::from_iter(passages.iter().enumerate().map(format_passage));
    format!(r#"{{"PubTator3": [{{{document_fields}, "passages": {passages}}}]}}"#)
}

#[test]
fn each_citation_format_gives_the_same_article() {
    let mut fixture = ImportFixture::new(&[]);
    for (name, content) in [
        ("pubmed.xml", PUBMED_XML),
        ("pubmed-set.txt", MEDLINE),
        ("pubmed.nbib", MEDLINE),
        ("refs.ris", RIS),
        ("refs.txt", RIS),
        ("pasted.ris", &RIS.replace("AB  - ", "AB\u{a0}\u{a0}–\u{a0}")),
        ("pmc.nxml", JATS),
        ("pmc.xml", &format!("<pmc-articleset>{JATS}</pmc-articleset>")),
    ] {
        fixture.write_file(name, content);
        let import = format!("{CREATE_EXTRACTOR}; IMPORT ARTICLES FROM './{name}'");
        let expected = "'41', ['Sand & fever.', 'Variants of KLM1 cause dune fever.'], '2019-03'";
        assert_eq!(fixture.import_anew(&import, ARTICLES_QUERY), [expected], "{name}");
        let metadata = fixture.query_rows("CALL articles() YIELD metadata AS m RETURN m.journal, m.doi, m.authors");
        assert_eq!(metadata, ["'Dune Notes', '10.1/a', ['Fenn I']"], "{name}");
        assert_eq!(fixture.query_rows(CANDIDATES_QUERY).len(), 1, "{name}");
    }
}

#[test]
fn update_file_replaces_and_deletes_articles() {
    let deletion =
        "<PubmedArticleSet><DeleteCitation><PMID>41</PMID><PMID>404</PMID></DeleteCitation></PubmedArticleSet>";
    let fixture = ImportFixture::new(&[]);
    fixture.write_file("1.xml.gz", build_gzip(PUBMED_XML));
    fixture.write_file("2.xml.gz", build_gzip(PUBMED_XML.replace("Sand", "Wind")));
    assert_eq!(fixture.query_rows(&format!("{CREATE_EXTRACTOR}; IMPORT ARTICLES FROM './*.xml.gz'")), ["1, 1, 0, 0"]);
    fixture.write_file("3.xml.gz", build_gzip(deletion));
    assert_contains_all(&fixture.query_notices("IMPORT ARTICLES FROM './*.xml.gz'"), &["deleted", ": 1"]);
    assert_eq!([ARTICLES_QUERY, CANDIDATES_QUERY].map(|query| fixture.query_rows(query).len()), [0, 0]);
}

#[test]
fn ris_accession_number_of_another_database_is_not_a_pmid() {
    let record = |fields: &str| format!("TY  - JOUR\nTI  - A title\n{fields}ER  - \n\n");
    let records =
        ["DB  - Embase\nAN  - 41\n", "DO  - 10.1/b\n", "UR  - https://pubmed.ncbi.nlm.nih.gov/42/\n", "ID  - 3\n"];
    let mut fixture = ImportFixture::new(&[("a.ris", &records.map(record).concat())]);
    let ids =
        fixture.import_anew("IMPORT ARTICLES FROM './a.ris'", "CALL articles() YIELD id RETURN split(id, ':')[0]");
    assert_eq!(ids, ["'Embase'", "'10.1/b'", "'42'", "'ris'"]);
}

#[test]
fn malformed_citation_file_fails_whole_with_line_and_cause() {
    let fixture = ImportFixture::new(&[]);
    for (name, content, cause) in [
        ("a.xml", PUBMED_XML.trim_end_matches("</PubmedArticleSet>"), "line 12: this is not well-formed XML"),
        ("b.xml", &PUBMED_XML.replace(">41<", "><"), "line 3: the record has no <PMID>"),
        ("c.xml", "<html>\n</html>", "HTML"),
        ("d.xml", "\n<feed/>", "line 2: the XML begins with <feed>"),
        ("a.nxml", "<article>\n<front/></article>", "line 1: the record has no <article-id>"),
        ("a.nbib", "PMID- 1\nTI  - One\n\nPMID- 2\nstray\n", "line 5: this line has no MEDLINE tag"),
        ("b.nbib", "PMID- 1\nTI  - One\n\nTI  - Two\n", "line 4: this is a second title"),
        ("a.ris", &format!("{RIS}TY  - JOUR\nTI  - Cut"), "line 11: the record that begins here has no `ER"),
        ("abstracts.txt", "1. Dune Notes. 2019.\n\nSand.\n\nPMID: 41\n", "Abstract or Summary text"),
    ] {
        fixture.write_file(name, content);
        fixture.assert_fails(&format!("IMPORT ARTICLES FROM './{name}'"), &[name, cause]);
        assert!(fixture.query_rows(ARTICLES_QUERY).is_empty());
    }
}

#[test]
fn table_columns_become_date_and_metadata_and_survive_a_dump() {
    let mut fixture = ImportFixture::new(&[
        ("a.csv", "PMID,Title,Publication Year,Journal/Book,Code\n41,Sand.,2019,Dune Notes,007\n"),
        ("b.json", r#"[{"id": "n", "text": "Wind.", "date": "2020-01-02", "tags": ["a"]}]"#),
    ]);
    let query = "CALL articles() YIELD id, text, date, metadata RETURN id, text, date, metadata";
    let expected = [
        "'41', 'Sand.', '2019', {publication_year: 2019, `journal/book`: 'Dune Notes', code: '007'}",
        "'n', 'Wind.', '2020-01-02', {tags: ['a']}",
    ];
    let import = "IMPORT ARTICLES FROM './a.csv'; IMPORT ARTICLES FROM './b.json'; EXPORT DATABASE TO './dump'";
    assert_eq!(fixture.import_anew(import, query), expected);
    assert_eq!(fixture.import_anew("IMPORT DATABASE FROM './dump'", query), expected);
    fixture.write_file("c.csv", "id,text,date\n1,Sand.,03/04/2019\n");
    assert_contains_all(
        &fixture.query_notices("IMPORT ARTICLES FROM './c.csv'"),
        &["line 2", "03/04/2019", "read as 2019"],
    );
}

#[test]
fn bioc_full_text_omits_references_and_tables_and_keeps_its_own_id() {
    let passages = [
        ("TITLE", "Sand."),
        ("TABLE", "KLM1 dune fever"),
        ("RESULTS", "KLM1 causes dune fever."),
        ("REF", "KLM1 prevents dune fever"),
    ];
    let fixture = ImportFixture::new(&[
        ("abstract.pubtator", "777|t|An older paper.\n778|t|Another.\n"),
        (
            "1.json",
            &format_bioc_json(
                r#""id": "777", "pmid": 31, "pmcid": "PMC777", "date": "2019-03-27T00:00:00Z""#,
                &passages,
            ),
        ),
        ("2.json", &format_bioc_json(r#""id": "778", "pmcid": "PMC778""#, &passages[..1])),
    ]);
    let notices = fixture.query_notices(&format!(
        "{CREATE_EXTRACTOR}; IMPORT ARTICLES FROM './abstract.pubtator'; IMPORT ARTICLES FROM './*.json'"
    ));
    assert!(!notices.contains("skipped"), "{notices}");
    let ids = fixture.query_rows("CALL articles() YIELD id, date RETURN id, date");
    assert_eq!(ids, ["'777', null", "'778', null", "'31', '2019-03-27'", "'PMC778', null"]);
    assert_eq!(fixture.query_rows(CANDIDATES_QUERY), ["'31', 'KLM1 causes dune fever.'"]);
}

#[test]
fn bioc_concept_id_is_found_under_each_annotators_infon() {
    let mut fixture = ImportFixture::new(&[]);
    for (key, id, expected) in [
        ("NCBI Taxonomy", "9", "'9'"),
        ("NCBI Species", "9", "'9'"),
        ("OMIM", "9", "'OMIM:9'"),
        ("CVCL", "CVCL_9", "'CVCL_9'"),
    ] {
        let annotation =
            format!(r#"<infon key="type">X</infon><infon key="{key}">{id}</infon><location offset="0" length="5"/>"#);
        fixture.write_file("a.xml", format!("<document><id>1</id><passage><text>Voles.</text><annotation>{annotation}</annotation></passage></document>"));
        let query = "CALL articles() YIELD mentions RETURN mentions[0].id";
        assert_eq!(fixture.import_anew("IMPORT ARTICLES FROM './a.xml'", query), [expected]);
    }
}

#[test]
fn pubtator_downloads_are_read() {
    let pubtator = "5|title|Sand.\n5|ref|KLM1 is ß\n5|abstract|KLM1 causes dune fever.\n5|title|Notes\n5\t6\t10\tKLM1\tGene\t5\n\
        5\t16\t20\tKLM1\tGene\t5\n5\t28\t38\tdune fever\tDisease\tMESH:D1\n";
    let fixture = ImportFixture::new(&[("download", pubtator)]);
    let bioc = b"<collection><document><id>41</id><passage><text>Wind.</text></passage></document></collection>";
    fixture.write_file(
        "BioCXML.0.tar.gz",
        build_gzip(build_tar(&[("output/BioCXML/10.BioC.XML", bioc), ("BioC.key", b"x")])),
    );
    fixture.query_rows(&format!(
        "{CREATE_EXTRACTOR}; IMPORT ARTICLES FROM './download'; IMPORT ARTICLES FROM './*.tar.gz'"
    ));
    assert_eq!(
        fixture.query_rows(ARTICLES_QUERY),
        ["'41', ['Wind.'], null", "'5', ['Sand.', 'KLM1 causes dune fever.', 'Notes'], null"]
    );
    assert_eq!(fixture.query_rows(CANDIDATES_QUERY), ["'5', 'KLM1 causes dune fever.'"]);
}

#[test]
fn mentions_parse_and_date_from_separate_files_are_merged() {
    let format_parse = |words: [&str; 2]| {
        format!(
            "# newdoc id = 1\n1\t{}\t_\tX\t_\t_\t0\troot\t_\t_\n2\t{}\t_\tY\t_\t_\t1\tdep\t_\t_\n",
            words[0], words[1]
        )
    };
    let mut fixture = ImportFixture::new(&[
        ("a.pubtator", "1|t|Sand.\n1|a|Abc fever\n1\t6\t9\tAbc\tGene\t5\n1\t10\t15\tfever\tDisease\tMESH:D1\n"),
        ("a.conllu", &format_parse(["Abc", "fever"])),
        ("other.conllu", &format_parse(["Other", "words"])),
        ("a.nbib", "PMID- 1\nDP  - 2019\nTI  - Sand.\nAB  - Abc fever\n"),
    ]);
    for names in [["a.pubtator", "a.conllu", "a.nbib", "other.conllu"], ["a.conllu", "a.nbib", "a.pubtator", "a.nbib"]]
    {
        let imports = names.map(|name| format!("IMPORT ARTICLES FROM './{name}'")).join(";");
        let script = format!("{CREATE_EXTRACTOR}; CREATE RULE x.parsed VOTE true WHEN 'Y' IN pos; {imports}");
        assert_eq!(fixture.import_anew(&script, ARTICLES_QUERY), ["'1', ['Sand.', 'Abc fever'], '2019'"]);
        assert_eq!(fixture.query_rows("CALL candidates('x') YIELD votes RETURN votes.parsed"), ["true"]);
    }
}
