"""Times the import of a PrimeKG-shaped table and of PubMed XML, beside parsers that only read the same files.

SURMISE_DATA=... python benches/import_speed.py [graph] [pubmed]

Both files are generated. The table takes 1 GB of the temporary directory. The XML holds real abstracts in records
with the authors, headings and references of a recent baseline file.
"""

import gzip
import random
import resource
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import pandas as pd
from harness import get_data_root, measure_seconds, print_table, run_surmise

ROW_COUNT = 8_100_000
NODE_COUNT = 129_375
RELATION_COUNT = 30
NODE_TYPES = ["gene/protein", "drug", "disease", "anatomy", "biological_process", "effect/phenotype", "pathway"]
GRAPH_HEADER = "relation,display_relation,x_index,x_id,x_type,x_name,x_source,y_index,y_id,y_type,y_name,y_source\n"
ARTICLE_COUNT = 30_000
AUTHOR_COUNT = 6
HEADING_COUNT = 10
REFERENCE_COUNT = 20


def write_graph(path: Path) -> None:
    def format_node(index: int) -> str:
        # Some names need quotes, as PrimeKG's do.
        name = f'"syndrome {index}, familial"' if index % 20 == 0 else f"node name {index}"
        return f"{index},{7 * index},{NODE_TYPES[index % len(NODE_TYPES)]},{name},NCBI"

    generator, nodes = random.Random(1), [format_node(index) for index in range(NODE_COUNT)]
    with path.open("w") as file:
        file.write(GRAPH_HEADER)
        for relation in range(RELATION_COUNT):
            sources, targets = (generator.choices(nodes, k=ROW_COUNT // RELATION_COUNT) for _ in range(2))
            prefix = f"anatomy_protein_{relation},expression level {relation}"
            file.writelines(f"{prefix},{source},{target}\n" for source, target in zip(sources, targets, strict=True))


def read_abstracts() -> Iterator[tuple[str, str]]:
    with gzip.open(get_data_root() / "data" / "pubmed" / "abstracts.pubtator.gz", "rt") as file:
        for block in file.read().strip().split("\n\n"):
            title, abstract = (escape(line.split("|", 2)[2]) for line in block.split("\n")[:2])
            yield title, abstract


def format_record(pmid: int, title: str, abstract: str) -> str:
    authors = "".join(
        f'<Author ValidYN="Y">\n<LastName>Name{pmid % 997 + n}</LastName>\n<ForeName>First</ForeName>\n'
        f"<Initials>F</Initials>\n<AffiliationInfo>\n<Affiliation>Department {n} of Medicine, University of "
        f"Place {pmid % 89}, Some City, Some Country.</Affiliation>\n</AffiliationInfo>\n</Author>\n"
        for n in range(AUTHOR_COUNT)
    )
    headings = "".join(
        f'<MeshHeading>\n<DescriptorName UI="D{pmid % 9973 + n:06}" MajorTopicYN="N">Heading {pmid % 9973 + n}'
        "</DescriptorName>\n</MeshHeading>\n"
        for n in range(HEADING_COUNT)
    )
    references = "".join(
        f"<Reference>\n<Citation>Name A, Name B. {title[n:]} J Results. {2000 + n};{n}:{pmid % 900}</Citation>\n"
        f'<ArticleIdList>\n<ArticleId IdType="pubmed">{pmid * 31 + n}</ArticleId>\n</ArticleIdList>\n</Reference>\n'
        for n in range(REFERENCE_COUNT)
    )
    return (
        f'<PubmedArticle>\n<MedlineCitation Status="MEDLINE">\n<PMID Version="1">{pmid}</PMID>\n<Article>\n<Journal>\n'
        "<JournalIssue>\n<Volume>12</Volume>\n<PubDate>\n<Year>2024</Year>\n<Month>Mar</Month>\n</PubDate>\n"
        f"</JournalIssue>\n<Title>Journal of Results</Title>\n</Journal>\n<ArticleTitle>{title}</ArticleTitle>\n"
        f"<Abstract>\n<AbstractText>{abstract}</AbstractText>\n</Abstract>\n<AuthorList>\n{authors}</AuthorList>\n"
        f"</Article>\n<MeshHeadingList>\n{headings}</MeshHeadingList>\n</MedlineCitation>\n<PubmedData>\n"
        f"<ReferenceList>\n{references}</ReferenceList>\n</PubmedData>\n</PubmedArticle>\n"
    )


def write_pubmed(path: Path) -> None:
    with gzip.open(path, "wt", compresslevel=4) as file:
        file.write("<PubmedArticleSet>\n")
        abstracts = islice(cycle(read_abstracts()), ARTICLE_COUNT)
        file.writelines(format_record(pmid, *parts) for pmid, parts in enumerate(abstracts, 1))
        file.write("</PubmedArticleSet>\n")


def parse_pubmed(path: Path) -> None:
    with gzip.open(path) as file:
        for _, element in ElementTree.iterparse(file):
            if element.tag == "PubmedArticle":
                element.clear()


def get_cpu_seconds(who: int) -> float:
    usage = resource.getrusage(who)
    return usage.ru_utime + usage.ru_stime


def measure_import(kind: str, path: Path, parse: Callable[[Path], object]) -> list[str]:
    own_start, child_start = get_cpu_seconds(resource.RUSAGE_SELF), get_cpu_seconds(resource.RUSAGE_CHILDREN)
    run = run_surmise(f"IMPORT {kind} FROM '{path}'", path.with_suffix(".surmise"), measure_memory=True)
    cpu_seconds = get_cpu_seconds(resource.RUSAGE_CHILDREN) - child_start
    peer_seconds = measure_seconds(lambda: parse(path))
    peer_cpu_seconds = get_cpu_seconds(resource.RUSAGE_SELF) - own_start
    measurements = [run.seconds, cpu_seconds, run.peak_megabytes, peer_seconds, peer_cpu_seconds]
    return [path.name, f"{run.rows[0]['added']:,}", *(f"{value:,.1f}" for value in measurements)]


def main() -> None:
    names, rows = sys.argv[1:] or ["graph", "pubmed"], []
    with tempfile.TemporaryDirectory() as directory:
        if "graph" in names:
            write_graph(graph_path := Path(directory, "kg.csv"))
            rows.append(measure_import("EDGES", graph_path, pd.read_csv))
        if "pubmed" in names:
            write_pubmed(pubmed_path := Path(directory, "pubmed.xml.gz"))
            rows.append(measure_import("ARTICLES", pubmed_path, parse_pubmed))
    print_table(["File", "Added", "Seconds", "CPU seconds", "Peak MB", "Parser alone, seconds", "Its CPU"], rows)


if __name__ == "__main__":
    main()
