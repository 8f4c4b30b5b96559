//! Converts the elements of BioC XML to the BioC document model.

use serde_json::Value;
use surmise_common::{Error, Result, XmlElement};

use super::bioc::{Annotation, Infons, Location, Node, Part, Relation};

/// Converts a document, a passage or a sentence.
pub(super) fn convert_part(element: XmlElement) -> Result<Part> {
    Ok(Part {
        id: element.get_path_text(&["id"]).into(),
        infons: collect_infons(element),
        offset: element.find_path(&["offset"]).map_or(Ok(0), |offset| parse_integer("offset", offset.text()))?,
        text: element.get_path_text(&["text"]).to_owned(),
        passages: element.find_children("passage").map(convert_part).collect::<Result<_>>()?,
        sentences: element.find_children("sentence").map(convert_part).collect::<Result<_>>()?,
        annotations: element.find_children("annotation").map(convert_annotation).collect::<Result<_>>()?,
        relations: element.find_children("relation").map(convert_relation).collect(),
        ..Part::default()
    })
}

fn get_attribute(element: XmlElement, name: &str) -> String {
    element.get_attribute(name).unwrap_or_default().into_owned()
}

fn collect_infons(element: XmlElement) -> Infons {
    element.find_children("infon").map(|infon| (get_attribute(infon, "key"), Value::from(infon.text()))).collect()
}

fn convert_annotation(element: XmlElement) -> Result<Annotation> {
    let convert_location = |location: XmlElement| {
        let [offset, length] = ["offset", "length"].map(|name| parse_integer(name, &get_attribute(location, name)));
        Ok(Location { offset: offset?, length: length? })
    };
    Ok(Annotation {
        id: get_attribute(element, "id").into(),
        infons: collect_infons(element),
        text: element.get_path_text(&["text"]).to_owned(),
        locations: element.find_children("location").map(convert_location).collect::<Result<_>>()?,
    })
}

fn convert_relation(element: XmlElement) -> Relation {
    let convert_node =
        |node| Node { refid: get_attribute(node, "refid").into(), role: get_attribute(node, "role").into() };
    Relation { infons: collect_infons(element), nodes: element.find_children("node").map(convert_node).collect() }
}

fn parse_integer(name: &str, text: &str) -> Result<usize> {
    text.trim()
        .parse()
        .map_err(|_| Error::data(format!("the document has the {name} `{text}`. Expected a non-negative integer")))
}
