"""Parses the articles of a table with the columns id and text, and prints CoNLL-U for IMPORT ARTICLES.

python examples/extract/parse.py texts.csv > parses.conllu
"""

import csv
import sys

import spacy

nlp = spacy.load("en_core_web_sm", disable=["ner"])
with open(sys.argv[1], encoding="utf-8", newline="") as file:
    articles = ((" ".join(row["text"].split()), row["id"]) for row in csv.DictReader(file))
    for document, article_id in nlp.pipe(articles, as_tuples=True):
        print(f"# newdoc id = {article_id}")
        for sentence in document.sents:
            for token in sentence:
                token_id, head_id = token.i - sentence.start + 1, token.head.i - sentence.start + 1
                misc = "_" if token.whitespace_ else "SpaceAfter=No"
                head_id = 0 if head_id == token_id else head_id
                fields = [token_id, token.text, token.lemma_, token.pos_, token.tag_, "_", head_id, token.dep_]
                print(*fields, "_", misc, sep="\t")
            print()
