"""A weekly job: imports new articles, accepts the high-probability edges in them, and exports the others for review.

It works on a database with the model `genes` and the trained extractor `dag`, as the demo's main job leaves it:

    (cd examples/demo && surmise ../../bio.surmise -f main_job.txt)
    python examples/weekly_ingestion.py bio.surmise 'inbox/*.pubtator' review.csv

The week's changes are one transaction, and the job is idempotent.
"""

import argparse
from pathlib import Path

import surmisedb

ACCEPT_STATEMENT = "EXTRACT (d)-[e:DaG]->(g) WHERE e.probability >= $sure ACCEPT e"
REVIEW_STATEMENT = """
EXPORT (
  EXTRACT (d)-[e:DaG]->(g) WHERE NOT e.known
  PREDICT (d)-[p:DaG]->(g)
  RETURN d.name AS disease, g.name AS gene, e.probability AS stated, p.probability AS plausible,
         e.evidence[0].article AS article, e.evidence[0].text AS sentence
  ORDER BY stated * plausible DESC
) TO $review
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("database", type=Path)
    parser.add_argument("articles", help="this week's files, as a path or a glob")
    parser.add_argument("review", help="the table to write: .csv, .tsv, .jsonl or .parquet")
    parser.add_argument("--sure", type=float, default=0.9, help="minimum probability to accept (default 0.9)")
    arguments = parser.parse_args()
    if not arguments.database.exists():
        parser.error(f"there is no database at {arguments.database}")
    params = vars(arguments)
    try:
        with surmisedb.connect(arguments.database) as con, con.transaction():
            [article_counts] = con.execute(
                "IMPORT ARTICLES FROM $articles OPTIONS {on_error: 'skip'}", params
            ).to_dicts()
            # Edges that were accepted in earlier weeks get the new evidence too.
            accepted_count = con.execute(ACCEPT_STATEMENT, params).counters["edges_created"]
            con.execute("REFRESH MODEL genes")
            [(review_count,)] = con.execute(REVIEW_STATEMENT, params)
    except surmisedb.Error as error:
        parser.exit(1, f"{error}\n")
    print(f"{article_counts['added']} new articles, {article_counts['skipped']} skipped")
    print(f"{accepted_count} edges accepted, {review_count} to review in {arguments.review}")


if __name__ == "__main__":
    main()
