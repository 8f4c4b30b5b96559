use super::*;

fn read_entries(format: Format, text: &str) -> Result<Vec<ArticleEntry>> {
    let mut entries = Vec::new();
    read_articles(format, &mut text.as_bytes(), &mut |entry| {
        entries.push(entry);
        Ok(())
    })?;
    Ok(entries)
}

fn read_single_article(format: Format, text: &str) -> Article {
    let [entry] = read_entries(format, text).unwrap().try_into().unwrap();
    entry.article.unwrap()
}

fn collect_mentions(article: &Article) -> Vec<(&str, &str)> {
    let concept = |index: u32| article.concepts[index as usize].id.as_str();
    article.mentions.iter().map(|mention| (mention.span.slice_text(&article.text), concept(mention.concept))).collect()
}

const PUBTATOR: &str = "7|t|Sjögren's and Abc1/2 \r\n7|a|Zinc \0 helps Patients.\r\n\
    7\t21\t25\tZinc\tChemical\t-1\r\n7\t15\t21\tAbc1/2\tGene\t 11,12(Tax:9)\r\n7\t35\t42\tpatient\tSpecies\n\
    7\t0\t9\tSjogren's\tDisease\tMESH:D1\n7\t900\t904\tmice\tSpecies\t10090\n7\tCID\tD2\tD1\n";

const BIOC_JSON: &str = r#"{"documents": [{"id": 5, "passages": [{"offset": 0, "text": "TNF-α and asthma",
    "annotations": [{"infons": {"type": "Gene", "identifier": 1}, "text": "TNF-a", "locations": [{"offset": 0,
    "length": 5}]}, {"infons": {"type": "Disease"}, "text": "asthma", "locations": [{"offset": 11, "length": 6}]}]}]}]}"#;

const BIOC_XML: &str = r#"<collection><document><id>5</id><passage><offset>40</offset><sentence><offset>40</offset>
    <text>A &amp; B bind</text>
    <annotation id="m"><infon key="type">Gene</infon><location offset="44" length="1"/><text>B</text></annotation>
    <annotation id="v"><infon key="pos">VERB</infon><location offset="46" length="4"/><text>bind</text></annotation>
    <annotation id="a"><infon key="pos">NOUN</infon><location offset="40" length="1"/><text>A</text></annotation>
    <relation><infon key="dependency">nsubj</infon><node refid="a" role="dependent"/><node refid="v" role="governor"/>
    </relation></sentence></passage></document></collection>"#;

const CONLLU: &str = "# newdoc id = 9\n1\tZinc\t_\tNOUN\t_\t_\t2\tnsubj\t_\t_\n\
    2\thelps\t_\tVERB\t_\t_\t0\troot\t_\tSpaceAfter=No\n3\t.\t_\tPUNCT\t_\t_\t2\tpunct\t_\t_\n";

#[test]
fn pubtator_mentions_are_realigned_to_text() {
    let [entry] = read_entries(Format::PubTator, PUBTATOR).unwrap().try_into().unwrap();
    let expected = [("Sjögren's", "MESH:D1"), ("Abc1/2", "11"), ("Abc1/2", "12"), ("Zinc", ""), ("Patient", "")];
    assert_eq!(collect_mentions(&entry.article.unwrap()), expected);
    assert_eq!(entry.misaligned_count, 1);
}

#[test]
fn line_endings_do_not_affect_article() {
    let plain = PUBTATOR.replace('\r', "");
    assert_eq!(
        read_single_article(Format::PubTator, &plain.replace('\n', "\r")),
        read_single_article(Format::PubTator, PUBTATOR)
    );
}

#[test]
fn malformed_article_is_reported_once_and_skipped() {
    let entries = read_entries(Format::PubTator, "1|t|One\n1\t0\tx\tOne\tGene\t5\n1\t0\n2|t|Two\n").unwrap();
    let outcomes: Vec<_> = entries.iter().map(|entry| (entry.line, entry.article.is_ok())).collect();
    assert_eq!(outcomes, [(2, false), (4, true)]);
}

#[test]
fn bioc_offsets_may_count_bytes_or_characters() {
    for text in [BIOC_JSON.to_owned(), BIOC_JSON.replace("11", "10")] {
        let article = read_single_article(Format::BiocJson, &text);
        assert_eq!(collect_mentions(&article), [("TNF-α", "1"), ("asthma", "")]);
        assert_eq!(article.mentions[1].span.to_char_offsets(&article.text), [10, 16]);
    }
}

#[test]
fn bioc_annotations_yield_dependency_parse() {
    let article = read_single_article(Format::Xml, BIOC_XML);
    assert_eq!((article.text.as_str(), collect_mentions(&article)), ("A & B bind", vec![("B", "")]));
    assert_eq!((article.parse[0].head, article.parse[0].relation.as_str()), (Some(1), "nsubj"));
}

#[test]
fn parse_and_mentions_merge_in_either_order() {
    let parsed = read_single_article(Format::Conllu, CONLLU);
    let annotated = read_single_article(Format::PubTator, "9|t|Zinc  helps .\n9\t0\t4\tZinc\tChemical\tD1\n");
    let merged = parsed.clone().merge_with_existing(&annotated);
    assert_eq!(merged.parse[1].span.slice_text(&merged.text), "helps");
    assert_eq!(merged.mentions, annotated.mentions);
    assert_eq!(annotated.merge_with_existing(&parsed), merged);
}

#[test]
fn truncated_file_error_reports_last_line() {
    for (format, text) in [(Format::BiocJson, BIOC_JSON), (Format::Xml, BIOC_XML)] {
        let message = read_entries(format, &text[..text.len() - 20]).unwrap_err().to_string();
        assert!(message.starts_with(&format!("line {}:", text.lines().count())), "{message}");
    }
}

#[test]
fn corrupted_input_never_panics_and_spans_stay_in_bounds() {
    let samples = [
        (Format::PubTator, PUBTATOR),
        (Format::BiocJson, BIOC_JSON),
        (Format::Xml, BIOC_XML),
        (Format::Conllu, CONLLU),
    ];
    for (format, sample) in samples {
        for (offset, character) in sample.char_indices() {
            for replacement in ["", "9", "é", "\n", "\t", " ", "18446744073709551615"] {
                let corrupted = [&sample[..offset], replacement, &sample[offset + character.len_utf8()..]].concat();
                for article in read_entries(format, &corrupted).into_iter().flatten().flat_map(|entry| entry.article) {
                    let mentions = article.mentions.iter().map(|mention| mention.span);
                    let words = article.parse.iter().map(|token| token.span);
                    let mut spans = mentions.chain(words).chain(article.sentences.iter().copied());
                    assert!(spans.all(|span| article.text.get(span.to_range()).is_some()), "{corrupted}");
                }
            }
        }
    }
}
