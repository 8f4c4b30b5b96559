"""Generates synthetic inputs from a fixed seed: a shop's customers, products and makers, and news about them.

Degrees and word frequencies are skewed. Customers mostly follow and buy within their community, so edges are
predictable. At size 10 there are ten times as many of everything as at size 1.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

SYLLABLES = [consonant + vowel for consonant, vowel in product("bdfgklmnprstvz", "aeiou")]
COMMUNITY_COUNT = 20
INTRA_COMMUNITY_FRACTION = 0.8
POSITIVE_SENTENCE_FRACTION = 0.4
POSITIVE_TEMPLATES = [
    "{} makes {}",
    "{} has launched {}",
    "{} will build {} in a new plant",
    "{} said that it sells {}",
]
NEGATIVE_TEMPLATES = [
    "{} does not make {}",
    "{} competes with {}",
    "{} declined to comment on {}",
    "{} was sued by buyers of {}",
]


class InputGenerator:
    def __init__(self) -> None:
        self.random = np.random.default_rng(8)
        self.words = np.array(self.generate_names(20_000, 3))

    def generate_names(self, count: int, syllable_count: int) -> list[str]:
        numbers = self.random.choice(len(SYLLABLES) ** syllable_count, count, replace=False)
        digits = np.transpose(np.unravel_index(numbers, [len(SYLLABLES)] * syllable_count))
        return ["".join(SYLLABLES[digit] for digit in name) for name in digits.tolist()]

    def sample_skewed(self, limit: int, count: int | tuple[int, int], exponent: float = 3) -> np.ndarray:
        return (limit * self.random.random(count) ** exponent).astype(int)

    def generate_texts(self, count: int, word_count: int) -> list[str]:
        return [
            " ".join(text) for text in self.words[self.sample_skewed(len(self.words), (count, word_count), 5)].tolist()
        ]

    def generate_nodes(self, prefix: str, count: int) -> pd.DataFrame:
        titles = [name.title() for name in self.generate_names(count, 4)]
        return pd.DataFrame({"id": [f"{prefix}{number}" for number in range(count)], "name": titles})

    def generate_edges(self, sources: pd.DataFrame, targets: pd.DataFrame, count: int) -> pd.DataFrame:
        source, target = self.sample_skewed(len(sources), count, 1.5), self.sample_skewed(len(targets), count, 2.5)
        is_intra_community = self.random.random(count) < INTRA_COMMUNITY_FRACTION
        target[is_intra_community] = (target - target % COMMUNITY_COUNT + source % COMMUNITY_COUNT)[
            is_intra_community
        ] % len(targets)
        endpoints = {"source": sources.id.array[source], "target": targets.id.array[target]}
        return pd.DataFrame(endpoints).query("source != target").drop_duplicates()

    def write_social_graph(self, directory: Path, size: int) -> None:
        people = self.generate_nodes("p", 10_000 * size)
        count = len(people)
        people = people.assign(
            age=self.random.integers(18, 90, count),
            score=self.random.random(count).round(6),
            city=self.words[self.sample_skewed(500, count)],
            bio=self.generate_texts(count, 8),
        )
        follows = self.generate_edges(people, people, 5 * count)
        follows = follows.assign(
            since=self.random.integers(1990, 2026, len(follows)),
            weight=self.random.random(len(follows)).round(6),
            via=self.words[self.sample_skewed(12, len(follows))],
        )
        for name, table in {"people": people, "follows": follows}.items():
            table.to_csv(directory / f"{name}.csv", index=False)
            table.to_csv(directory / f"{name}.csv.gz", index=False, compression={"method": "gzip", "compresslevel": 1})
            table.to_parquet(directory / f"{name}.parquet", index=False)
            table.to_json(directory / f"{name}.jsonl", orient="records", lines=True)
        pd.DataFrame({"entity": people.id, "text": self.generate_texts(count, 30)}).to_csv(
            directory / "posts.csv", index=False
        )
        pd.DataFrame({"entity": people.id, "alias": self.generate_names(count, 5)}).to_csv(
            directory / "aliases.csv", index=False
        )

    def write_shop_graph(self, directory: Path, size: int) -> None:
        customers, products = self.generate_nodes("c", 200 * size), self.generate_nodes("g", 200 * size)
        tables = {
            "customers": customers,
            "products": products,
            "bought": self.generate_edges(customers, products, 1500 * size),
            "related": self.generate_edges(products, products, 1000 * size),
            "blurbs": pd.DataFrame({"entity": products.id, "text": self.generate_texts(len(products), 30)}),
        }
        for name, table in tables.items():
            table.to_csv(directory / f"{name}.csv", index=False)

    def write_news_corpus(self, directory: Path, size: int) -> None:
        makers, goods = self.generate_nodes("m", 500 * size), self.generate_nodes("w", 2000 * size)
        makers["name"] += " Works"
        makes = self.generate_edges(makers, goods, 2000 * size)
        for name, table in {"makers": makers, "goods": goods, "makes": makes}.items():
            table.to_csv(directory / f"{name}.csv", index=False)
        name_by_id = dict(pd.concat([makers, goods]).itertuples(index=False))
        count = 2000 * size
        positive_pairs, negative_pairs = [
            table.sample(3 * count, replace=True, random_state=0).to_numpy().tolist()
            for table in (makes, self.generate_edges(makers, goods, 2000 * size))
        ]
        fillers = iter(self.generate_texts(7 * count, 12))
        articles, pubtator_records, candidates = [], [], []
        for article in range(count):
            title, text, mentions = f"The {next(fillers)}.", "", []
            for _ in range(3):
                is_positive = self.random.random() < POSITIVE_SENTENCE_FRACTION
                maker, good = (positive_pairs if is_positive else negative_pairs).pop()
                templates = POSITIVE_TEMPLATES if is_positive else NEGATIVE_TEMPLATES
                template = templates[self.random.integers(len(templates))]
                sentence = f"{template.format(name_by_id[maker], name_by_id[good])} after {next(fillers)}."
                spans = []
                for node, label in [(maker, "Maker"), (good, "Good")]:
                    start = sentence.index(name_by_id[node])
                    spans += [start, start + len(name_by_id[node])]
                    mention_start, mention_end = (len(title) + 1 + len(text) + offset for offset in spans[-2:])
                    mentions.append(f"{article}\t{mention_start}\t{mention_end}\t{name_by_id[node]}\t{label}\t{node}\n")
                candidates.append([maker, good, sentence, *spans])
                text += f"{sentence} The {next(fillers)}. "
            articles.append([article, title, text.strip()])
            pubtator_records.append(f"{article}|t|{title}\n{article}|a|{text.strip()}\n{''.join(mentions)}\n")
        pd.DataFrame(articles, columns=["id", "title", "text"]).to_csv(directory / "news.csv", index=False)
        (directory / "news.pubtator").write_text("".join(pubtator_records))
        columns = ["source", "target", "text", "source_start", "source_end", "target_start", "target_end"]
        pd.DataFrame(candidates, columns=columns).to_csv(directory / "candidates.csv", index=False)


def write_inputs(directory: Path, size: int) -> None:
    generator = InputGenerator()
    generator.write_social_graph(directory, size)
    generator.write_shop_graph(directory, size)
    generator.write_news_corpus(directory, size)
