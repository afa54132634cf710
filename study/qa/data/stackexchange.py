"""A Stack Exchange site's dump: which of a question's answers did its author accept?"""

import html
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import iterparse

from study.qa.data.records import Corpus, Question
from study.qa.data.settings import DataSettings
from study.qa.data.sources import Source, fetch
from study.qa.data.splits import carve
from study.qa.data.text import laid_out_as, open_bytes
from study.support.files import local_copy

CREDIT = "A Stack Exchange dump ({}), written and labelled by the site's users. CC BY-SA."
SPLIT = (
    "The accepted answer is right and the question's other answers are wrong. The {:,} of {:,} questions "
    "that have both are split 80/10/10."
)


def locate(settings: DataSettings) -> dict[str, Path]:
    if settings.path:
        return {"posts": local_copy(settings.path)}
    host = settings.site if "." in settings.site else f"{settings.site}.stackexchange.com"
    source = Source(f"The dump of {host}", f"https://archive.org/download/stackexchange/{host}.7z")
    return {"posts": fetch([f"cqa/stackexchange/{settings.site}/Posts.xml", f"{host}/Posts.xml"], source)}


def read(files: Mapping[str, Path], settings: DataSettings) -> Corpus:
    questions = read_file(files["posts"])
    usable = [question for question in questions if len(set(question.labels)) == 2]
    site = files["posts"].name if settings.path else settings.site
    notes = [CREDIT.format(site), SPLIT.format(len(usable), len(questions))]
    return Corpus("selection", carve(usable, ["dev", "test"]), notes)


def read_file(path: Path) -> list[Question]:
    """Every question, as its title and body, with its first tag as the category."""
    asked, answers = [], defaultdict(list)
    with open_bytes(path) as file, laid_out_as("Stack Exchange", path):
        for _, row in iterparse(file):
            post = row.attrib
            if post.get("PostTypeId") == "1":
                tag = re.search(r"[^<>|]+", post.get("Tags", ""))
                text = f"{post['Title']} {_plain(post['Body'])}"
                asked.append((post["Id"], text, tag[0] if tag else "", post.get("AcceptedAnswerId")))
            elif post.get("PostTypeId") == "2":
                answers[post["ParentId"]].append((_plain(post["Body"]), post["Id"]))
            row.clear()
    return [
        Question.from_pairs(name, text, [(body, post == accepted) for body, post in answers[name]], tag)
        for name, text, tag, accepted in asked
    ]


def _plain(body: str) -> str:
    # The site escapes every < that is not a tag. Inline tags must not split a word from its punctuation.
    spaced = re.sub(r"</?(?:p|br|hr|li|pre|blockquote|h\d|td|th)\b[^>]*>", " ", body)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", spaced)).split())
